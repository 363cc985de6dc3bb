package config

import (
	"fmt"
	"slices"
	"strings"
)

// A key declares one setting of a T, where T is Config, Proxy, Link, Shaping or Rule.
// Files, flags, overrides, validation, suggestions and listings all work from this
// declaration. Only name and value are required.
type key[T any] struct {
	// name is the key as it is written in a file.
	name string
	// help is the flag's help text, in which a word in backquotes names the value. A key
	// without help has no flag, and a flag without backquotes takes no value.
	help string
	// value names the field that holds the value, and the value's syntax and range.
	value binding[T]

	// Where the key may be used.

	// needs is what the proxy must have for the key to be set, such as a protocol.
	needs *requirement
	// excludes names a key that must not be given in the same table.
	excludes string
	// onLinks allows a shaping key or a rule's key on links, as well as on proxies.
	onLinks bool
	// perClient marks a shaping key that limits each client.
	perClient bool
	// wholeProxy marks a shaping key that affects all of a proxy's traffic, so that a
	// selective rule must not set it. The text tells the user what to do instead.
	wholeProxy string

	// How the key is listed. Unless these fields say otherwise, a key is listed if its
	// field is not zero, in the format of its value type.

	// show replaces the value type's format. It returns "" if the key is not set.
	show func(*T) string
	// defaultText is listed for a key that is not set, if the listing includes defaults.
	defaultText string
	// computeDefault replaces defaultText for a default that depends on other settings.
	computeDefault func(*T) string
	// dependsOn names a key without which this key has no effect, and is not listed.
	dependsOn string
	// unlisted marks a key whose value appears in the row of another key.
	unlisted bool
	// summary returns a rate's phrase in FormatLimits, or "" if the rate is not set.
	summary func(*T) string

	// How the key is suggested in place of an unknown key.

	// synonyms are other tools' names for the key, spelt as flags and separated by spaces.
	synonyms string
	// common includes the key in messages that have room for only a few keys.
	common bool
}

// A requirement is a condition on the proxy, and the problem to report if a key is set without it.
type requirement struct {
	isMet   func(*Proxy) bool
	problem problem
}

var (
	needsUDP = &requirement{
		func(p *Proxy) bool { return p.Protocol.HasUDP() },
		problem{kind: wrongProtocol, text: `is for datagrams: set the protocol to "udp" or "both", or remove it`},
	}
	needsTCP = &requirement{
		func(p *Proxy) bool { return p.Protocol.HasTCP() },
		problem{kind: wrongProtocol, text: `is for TCP connections: set the protocol to "tcp" or "both", or remove it`},
	}
	needsLink = &requirement{
		func(p *Proxy) bool { return p.Link != "" },
		problem{kind: missingKey, text: `is for a proxy on a link: name the link, like link = "wan", or remove this key`},
	}
	needsForward = &requirement{
		func(p *Proxy) bool { return p.Upstream == Forward },
		problem{text: `is for a forward proxy: remove it, or set upstream = "forward"`},
	}
)

// A keyTable lists keys in the order in which they are shown.
type keyTable[T any] []*key[T]

// find returns the key with a dotted name, or nil.
func (keys keyTable[T]) find(name string) *key[T] {
	if i := slices.IndexFunc(keys, func(k *key[T]) bool { return k.name == name }); i >= 0 {
		return keys[i]
	}
	return nil
}

func (keys keyTable[T]) filter(keep func(*key[T]) bool) keyTable[T] {
	return slices.DeleteFunc(slices.Clone(keys), func(k *key[T]) bool { return !keep(k) })
}

func (keys keyTable[T]) names() (names []string) {
	for _, k := range keys {
		names = append(names, k.name)
	}
	return names
}

// check reports each key of in whose value is out of range, or whose requirement p does not meet.
func (keys keyTable[T]) check(c checker, in *T, p *Proxy) {
	for _, k := range keys {
		if !k.value.valid(in) {
			c.add(problem{text: outOfRange}, strings.Split(k.name, ".")...)
		} else if k.needs != nil && k.value.isSet(in) && !k.needs.isMet(p) {
			c.add(k.needs.problem, strings.Split(k.name, ".")...)
		}
	}
}

// A binding connects a key to the field of a T that holds its value.
type binding[T any] struct {
	// parse returns a function that stores the value. An error begins with the quoted value.
	parse func(input) (store func(*T), err error)
	// valid reports whether the field is in range.
	valid func(*T) bool
	// isSet reports whether the field differs from its zero value.
	isSet func(*T) bool
	// format returns the field's value as text. It is called only if the field is set.
	format func(*T) string
	// clear sets the field to its zero value.
	clear func(*T)

	takesList bool // The value may be a TOML array, and the flag may be repeated.
	takesPath bool // The value may be the path of a file.
}

// An input is the unparsed value of a key.
type input struct {
	text  string
	items []string // The elements of a list, in place of text.
	dir   *baseDir
}

// field returns the binding of a key that sets one field. at returns the field's address.
func field[T any, V comparable](at func(*T) *V, values valueType[V]) binding[T] {
	var zero V
	return binding[T]{
		parse: func(in input) (func(*T), error) {
			parsed, err := values.parse(in.text)
			if err != nil {
				return nil, fmt.Errorf("%s %w", quote(in.text), err)
			}
			return func(t *T) { *at(t) = parsed }, nil
		},
		valid:  func(t *T) bool { return values.valid(*at(t)) },
		isSet:  func(t *T) bool { return *at(t) != zero },
		format: func(t *T) string { return values.format(*at(t)) },
		clear:  func(t *T) { *at(t) = zero },
	}
}

// pathField is like field, for a value that may hold a path relative to the configuration file.
func pathField[T any, V comparable](at func(*T) *V, parse func(*baseDir, string) (V, error), valid func(V) bool) binding[T] {
	inDir := func(dir *baseDir) binding[T] {
		return field(at, newValueType(func(text string) (V, error) { return parse(dir, text) }, valid))
	}
	b := inDir(nil) // Only parsing needs the directory.
	b.parse = func(in input) (func(*T), error) { return inDir(in.dir).parse(in) }
	b.takesPath = true
	return b
}

// then returns a binding that calls update each time after it has stored a value.
func (b binding[T]) then(update func(*T)) binding[T] {
	parse := b.parse
	b.parse = func(in input) (func(*T), error) {
		store, err := parse(in)
		return func(t *T) { store(t); update(t) }, err
	}
	return b
}
