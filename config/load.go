package config

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// MaxFileSize is the size limit of a configuration file, in bytes.
const MaxFileSize = 4 << 20

// Load reads a TOML file. Problems with the file's contents are returned as [Errors].
func Load(name string) (Config, error) {
	file, err := os.Open(name)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	document, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return Config{}, err
	}
	return Parse(name, document)
}

// Parse reads a TOML document as if it were the file with the given name: relative paths
// start at that file's directory. Problems are returned as [Errors].
func Parse(name string, document []byte) (Config, error) {
	config, errs := parse(filepath.Dir(name), document)
	for _, e := range errs {
		e.File = name
	}
	return config, errs.orNil()
}

func parse(dir string, document []byte) (Config, Errors) {
	if len(document) > MaxFileSize {
		return Config{}, Errors{{Problem: "the file is larger than the limit of " + FormatSize(MaxFileSize)}}
	}
	document, err := io.ReadAll(Decode(bytes.NewReader(document)))
	if bad, ok := errors.AsType[*encodingError](err); ok {
		return Config{}, Errors{{Line: bad.line, Problem: "this line " + badEncoding}}
	} else if err != nil {
		return Config{}, Errors{{Problem: err.Error()}}
	}

	nodes, badSyntax := parseTOML(document)
	b := newBuilder(dir)
	b.addAll(flatten(nil, nil, nodes))
	if badSyntax != nil {
		// Skip validation, because keys that seem to be missing may follow the bad line.
		return Config{}, append(b.errs, badSyntax)
	}
	config, errs := b.finish()
	if errs != nil {
		return Config{}, errs
	}
	if err := findRedefinition(nodes); err != nil {
		return Config{}, Errors{err}
	}
	return config, nil
}

// syntaxError returns the TOML parser's message for a line, with the likely cause added.
func syntaxError(document []byte, line int, message string) *Error {
	text := string(bytes.SplitN(document, []byte("\n"), line+1)[line-1])
	code, _, _ := strings.Cut(text, "#")
	name, value, isAssignment := strings.Cut(code, "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)

	problem := "not valid TOML (" + strings.Trim(strconv.Quote(message), `"`) + ")"
	switch {
	case strings.ContainsAny(code, "“”‘’„"):
		problem += `: replace the curly quotes with straight ones, "`
	case strings.Contains(code, "\u00a0"):
		problem += ": replace the no-break space with a plain one"
	case strings.Contains(strings.TrimSuffix(text, "\r"), "\r"):
		problem += ": save the file with LF or CRLF line ends"
	case strings.HasPrefix(name, "```"):
		problem += ": remove this Markdown fence"
	case isAssignment && (name == "redis" || strings.Contains(name, "token") || strings.Contains(value, "@")):
		// The value may be a secret, so leave out both the value and the parser's message.
		problem = "not valid TOML: put the value in straight quotes"
	case isAssignment && value != "" && !strings.ContainsAny(value[:1], `"'[{`):
		problem += ": text needs quotes, " + quote(value)
	case !isAssignment && !strings.HasPrefix(name, "["):
		problem += `: write key = "value", or start a comment with #`
	}
	return &Error{Line: line, Problem: problem}
}
