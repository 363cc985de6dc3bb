package toxiproxy

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
)

// A node is a valid JSON value in a file.
type node struct {
	key  string // The key is empty unless the value is a member of an object.
	text json.RawMessage
	line int // This is the line of the file on which text begins.
}

func (n node) isList() bool   { return n.text[0] == '[' }
func (n node) isObject() bool { return n.text[0] == '{' }
func (n node) isNull() bool   { return n.text[0] == 'n' }

// children returns the elements of a list or the members of an object, in their order
// and with any repeated keys. Other values have none.
func (n node) children() (children []node) {
	if !n.isList() && !n.isObject() {
		return nil
	}
	// The text is valid, so the decoder cannot fail.
	decoder := json.NewDecoder(bytes.NewReader(n.text))
	_, _ = decoder.Token()
	line, previous := n.line, 0 // These are the line and the offset of the previous child.
	for decoder.More() {
		var child node
		if n.isObject() {
			key, _ := decoder.Token()
			child.key, _ = key.(string)
		}
		_ = decoder.Decode(&child.text)
		offset := int(decoder.InputOffset()) - len(child.text)
		child.line = line + countNewlines(n.text[previous:offset])
		line, previous = child.line, offset
		children = append(children, child)
	}
	return children
}

func countNewlines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// member returns the last member with a key. Case is ignored, as in package json.
func (n node) member(key string) (member node, found bool) {
	if !n.isObject() {
		return node{}, false
	}
	for _, child := range n.children() {
		if strings.EqualFold(child.key, key) {
			member, found = child, true
		}
	}
	return member, found
}

// jsonKeys returns the keys that package json reads into a struct.
func jsonKeys(t reflect.Type) (keys []string) {
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}
