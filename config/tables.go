package config

import (
	"fmt"

	"github.com/pelletier/go-toml/v2/unstable"
)

// This file enforces TOML's rules on defining a table twice. The library's decoder does
// that too, but its time grows with the square of the number of keys.

// A definition says how a key of a TOML document came to exist.
type definition uint8

const (
	asHeaderPrefix definition = iota // a in [a.b]
	asHeader                         // [a]
	asArrayHeader                    // [[a]]
	asDottedPrefix                   // a in a.b = 1
	asValue                          // a = 1, or a = { b = 1 }
)

// A keyNode is a key of a document, with the keys below it.
type keyNode struct {
	defined  definition
	children map[string]*keyNode
}

// child returns the key below n, and defines it as given if it is new.
func (n *keyNode) child(name []byte, as definition) (child *keyNode, isNew bool) {
	if child = n.children[string(name)]; child != nil {
		return child, false
	}
	if n.children == nil {
		n.children = make(map[string]*keyNode)
	}
	child = &keyNode{defined: as}
	n.children[string(name)] = child
	return child, true
}

// checkTables finds a table that is defined twice, or that extends an inline table.
// The document's syntax must be valid.
func checkTables(document []byte) *Error {
	var parser unstable.Parser
	parser.Reset(document)
	root := new(keyNode)
	for current := root; parser.NextExpression(); {
		var conflict *unstable.Node
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			current, conflict = root.addHeader(node, asHeader)
		case unstable.ArrayTable:
			current, conflict = root.addHeader(node, asArrayHeader)
		default:
			conflict = current.addKeyValue(node)
		}
		if conflict != nil {
			return &Error{
				Line:    parser.Shape(conflict.Raw).Start.Line,
				Problem: fmt.Sprintf("%s is already defined: write each table once, with all of its keys", path{string(conflict.Data)}),
			}
		}
	}
	return nil
}

// addHeader returns the table that a header opens, or else the part of its key that conflicts.
func (n *keyNode) addHeader(header *unstable.Node, as definition) (opened *keyNode, conflict *unstable.Node) {
	for parts := header.Key(); parts.Next(); {
		var isNew bool
		n, isNew = n.child(parts.Node().Data, asHeaderPrefix)
		switch {
		case !parts.IsLast() && n.defined != asValue:
		case isNew, n.defined == asHeaderPrefix && as == asHeader:
			n.defined = as
		case n.defined == asArrayHeader && as == asArrayHeader:
			n.children = nil // The header starts a new element.
		default:
			return nil, parts.Node()
		}
	}
	return n, nil
}

// addKeyValue returns the part of a key that conflicts, if there is one.
func (n *keyNode) addKeyValue(pair *unstable.Node) (conflict *unstable.Node) {
	for parts := pair.Key(); parts.Next(); {
		var isNew bool
		if n, isNew = n.child(parts.Node().Data, asDottedPrefix); !isNew && (parts.IsLast() || n.defined != asDottedPrefix) {
			return parts.Node()
		}
	}
	n.defined = asValue
	return checkInlineTables(pair.Value())
}

// checkInlineTables returns the first conflict within a value.
func checkInlineTables(value *unstable.Node) (conflict *unstable.Node) {
	var inline keyNode
	for children := value.Children(); conflict == nil && children.Next(); {
		if value.Kind == unstable.InlineTable {
			conflict = inline.addKeyValue(children.Node())
		} else {
			conflict = checkInlineTables(children.Node())
		}
	}
	return conflict
}
