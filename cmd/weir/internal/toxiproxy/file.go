package toxiproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/config"
)

const (
	proxyExample = `{"name": "db", "listen": "127.0.0.1:5433", "upstream": "db:5432"}`
	toxicExample = `{"type": "latency", "attributes": {"latency": 100}}`
)

// commentKey matches the keys that people use for comments, since JSON has none.
var commentKey = regexp.MustCompile(`(?i)^([_#/$].*|comments?|description|notes?)$`)

// Load creates the proxies of a JSON file with their toxics, either all or none. It logs
// each part of the file that has no effect. A problem with the file is of type
// [config.Errors].
func (s *Server) Load(name string) error {
	text, err := readFile(name)
	if err != nil {
		return config.Errors{{File: name, Problem: err.Error()}}
	}
	parser := fileParser{name: name}
	proxies := parser.parse(text)
	for _, w := range parser.warnings {
		s.options.Log.Warn("a part of the file is ignored", "file", w.File, "line", w.Line, "key", w.Key, "reason", w.Problem)
	}
	if parser.problems != nil {
		slices.SortStableFunc(parser.problems, func(a, b *config.Error) int { return cmp.Compare(a.Line, b.Line) })
		return parser.problems
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err = s.commit(proxies); err != nil && asAPIError(err).Status == http.StatusBadRequest {
		return config.Errors{{File: name, Problem: describe(err)}}
	}
	return err
}

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(config.Decode(file), config.MaxFileSize+1))
	if len(text) > config.MaxFileSize {
		return nil, errors.New("the file is larger than the limit of " + config.FormatSize(config.MaxFileSize))
	}
	return text, err
}

// describe returns the text of an API error without the prefix that refers to a request body.
func describe(err error) string { return strings.TrimPrefix(err.Error(), badBodyPrefix) }

// A fileParser reads the proxies of one file, and collects its problems and warnings.
type fileParser struct {
	name               string
	problems, warnings config.Errors
}

func (f *fileParser) fail(n node, problem string) {
	f.problems = append(f.problems, &config.Error{File: f.name, Line: n.line, Key: n.key, Problem: problem})
}

// warn records a part of the file that has no effect.
func (f *fileParser) warn(n node, reason string) {
	f.warnings = append(f.warnings, &config.Error{File: f.name, Line: n.line, Key: n.key, Problem: reason})
}

// failUnlessComment reports an ignored key of a toxic. That is an error, because the toxic would
// not do what its author meant. A key that looks like a comment gets only a warning.
func (f *fileParser) failUnlessComment(n node, problem string) {
	if commentKey.MatchString(n.key) {
		f.warn(n, problem)
	} else {
		f.fail(n, problem)
	}
}

// checkKeys reports each member of an object that has no effect, because its key is
// unknown or is given again.
func (f *fileParser) checkKeys(object node, known []string, report func(node, string)) {
	seen := make(map[string]node)
	for _, member := range object.children() {
		key := strings.ToLower(member.key)
		if !slices.Contains(known, key) {
			report(member, "unknown key; the keys here are: "+cmp.Or(strings.Join(known, ", "), "none"))
		} else if earlier, repeated := seen[key]; repeated {
			report(earlier, "the same key appears again later, and that value is used")
		}
		seen[key] = member
	}
}

// decodeObject decodes an object into a struct. It records a problem and reports false if a
// value has the wrong type.
func decodeObject[T proxyChange | toxicRequest](f *fileParser, n node, into *T, example string) bool {
	if !n.isObject() {
		f.fail(n, "must be an object like "+example)
		return false
	}
	return f.checkTypes(n, json.Unmarshal(n.text, into), example)
}

// checkTypes takes the error from decoding an object. If a value had the wrong type, checkTypes
// records a problem at the line of the member concerned, and reports false.
func (f *fileParser) checkTypes(object node, err error, example string) bool {
	bad, failed := errors.AsType[*json.UnmarshalTypeError](err)
	if !failed {
		return true
	}
	if member, found := object.member(bad.Field[strings.LastIndex(bad.Field, ".")+1:]); found {
		object = member
	}
	wanted, known := map[reflect.Kind]string{
		reflect.String: "text in quotes", reflect.Bool: "true or false", reflect.Int64: "a whole number",
		reflect.Float32: "a number", reflect.Float64: "a number",
	}[bad.Type.Kind()]
	if !known {
		wanted = "it as in " + example
	}
	f.fail(object, "a JSON "+bad.Value+" does not belong here: write "+wanted)
	return false
}

func (f *fileParser) parse(text []byte) []apiProxy {
	var root node
	if bad, failed := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &root.text)); failed {
		f.fail(node{line: 1 + countNewlines(text[:max(0, bad.Offset-1)])}, "not valid JSON ("+bad.Error()+"): write a list like ["+proxyExample+"]")
		return nil
	}
	leadingSpace, _, _ := bytes.Cut(text, root.text)
	root.line = 1 + countNewlines(leadingSpace)

	var proxies []apiProxy
	seen := make(map[string]node)
	for _, entry := range f.proxyEntries(root) {
		if p, ok := f.proxy(entry); ok {
			if earlier, repeated := seen[p.Name]; repeated {
				f.warn(earlier, fmt.Sprintf("a later proxy is also named %q, and replaces this one", p.Name))
			}
			seen[p.Name] = entry
			proxies = append(proxies, p)
		}
	}
	return lastOfEachName(proxies)
}

// proxyEntries finds the proxies in a file. They may be a list, an object keyed by name as
// GET /proxies returns it, either form under the key "proxies", or a single proxy.
func (f *fileParser) proxyEntries(root node) []node {
	if wrapped, found := root.member("proxies"); found {
		f.checkKeys(root, []string{"proxies"}, f.warn)
		root = wrapped
	}
	if upstream, found := root.member("upstream"); found && !upstream.isObject() {
		root.key = ""
		return []node{root}
	}
	if !root.isList() && !root.isObject() && !root.isNull() {
		f.fail(root, "must be a list like ["+proxyExample+"]")
	}
	return root.children()
}

func (f *fileParser) proxy(entry node) (apiProxy, bool) {
	change := proxyChange{Name: entry.key}
	if !decodeObject(f, entry, &change, proxyExample) {
		return apiProxy{}, false
	}
	// Toxiproxy ignores other keys, so files that have them must still load.
	f.checkKeys(entry, append(jsonKeys(reflect.TypeFor[proxyChange]()), "toxics"), f.warn)
	p, err := newProxy(change, "")
	if err != nil {
		f.fail(entry, describe(err))
		return p, false
	}
	if listen, found := entry.member("listen"); found && p.Enabled {
		_, err := p.listenAddress()
		if bad, malformed := errors.AsType[*net.AddrError](err); malformed {
			f.fail(listen, bad.Error()+`: write an address like "127.0.0.1:5433"`)
		}
	}
	if toxics, found := entry.member("toxics"); found && toxics.isList() {
		for _, entry := range toxics.children() {
			if t, ok := f.toxic(entry, p); ok {
				p = p.withToxics(append(p.Toxics, t))
			}
		}
	} else if found && !toxics.isNull() && (!toxics.isObject() || toxics.children() != nil) {
		f.fail(toxics, "must be a list like ["+toxicExample+"]")
	}
	return p, true
}

func (f *fileParser) toxic(entry node, p apiProxy) (apiToxic, bool) {
	var request toxicRequest
	if !decodeObject(f, entry, &request, toxicExample) {
		return apiToxic{}, false
	}
	f.checkKeys(entry, jsonKeys(reflect.TypeFor[toxicRequest]()), f.failUnlessComment)
	defaults, known := toxicTypes[request.Type]
	if !known {
		f.fail(entry, fmt.Sprintf("%q is not a type of toxic; the types are: %s", request.Type, strings.Join(slices.Sorted(maps.Keys(toxicTypes)), ", ")))
		return apiToxic{}, false
	}
	if shared, found := entry.member("shared"); found && request.Type != "bandwidth" {
		f.fail(shared, "only a bandwidth toxic can be shared")
	}
	if attributes, found := entry.member("attributes"); found {
		if _, err := mergeAttributes(defaults, attributes.text); !f.checkTypes(attributes, err, toxicExample) {
			return apiToxic{}, false
		}
		f.checkKeys(attributes, jsonKeys(reflect.TypeOf(defaults)), f.failUnlessComment)
	}
	t, err := newToxic(entry.text, p)
	if err != nil {
		f.fail(entry, fmt.Sprintf("toxic %q: %s", t.Name, describe(err)))
	}
	return t, err == nil
}
