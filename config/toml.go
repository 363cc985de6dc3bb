package config

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"

	"github.com/pelletier/go-toml/v2/unstable"
)

// This is the only file that uses go-toml's unstable API. The stable decoder does not
// suit, because it drops line numbers and stops at the first bad value.

// A nodeKind is the kind of a node, or of an entry.
type nodeKind uint8

const (
	scalar      nodeKind = iota // a = 1
	list                        // a = [1, 2]
	table                       // [a]
	tableList                   // [[a]]
	inlineTable                 // a = { b = 1 }. An entry has the kind table instead.
)

// A node is a table header, a key with its value, or an element of a list.
type node struct {
	kind     nodeKind
	key      path // Empty for an element of a list.
	line     int  // The line of the key, or else of the most recent key.
	text     string
	children []node // The contents of a list or an inline table.
}

// parseTOML returns the top-level nodes of a document, up to the first syntax error if there is one.
func parseTOML(document []byte) (nodes []node, badSyntax *Error) {
	var parser unstable.Parser
	parser.Reset(document)
	c := nodeConverter{document: document, line: 1}
	for parser.NextExpression() {
		nodes = append(nodes, c.expression(parser.Expression()))
	}
	if bad, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		badSyntax = syntaxError(document, parser.Shape(parser.Range(bad.Highlight)).Start.Line, bad.Message)
	}
	return nodes, badSyntax
}

// A nodeConverter copies the parser's nodes. It counts lines as it goes, because the
// parser would count from the start of the document each time.
type nodeConverter struct {
	document     []byte
	offset, line int // The position of the most recent key.
}

// expression converts a table header, or a key with its value.
func (c *nodeConverter) expression(from *unstable.Node) node {
	var key path
	for parts := from.Key(); parts.Next(); {
		offset := int(parts.Node().Raw.Offset)
		c.line += bytes.Count(c.document[c.offset:offset], []byte("\n"))
		c.offset = offset
		key = append(key, string(parts.Node().Data))
	}
	switch from.Kind {
	case unstable.Table:
		return node{kind: table, key: key, line: c.line}
	case unstable.ArrayTable:
		return node{kind: tableList, key: key, line: c.line}
	default:
		return c.value(key, from.Value())
	}
}

func (c *nodeConverter) value(key path, from *unstable.Node) node {
	n := node{key: key, line: c.line}
	switch from.Kind {
	case unstable.InlineTable:
		n.kind = inlineTable
		for pairs := from.Children(); pairs.Next(); {
			n.children = append(n.children, c.expression(pairs.Node()))
		}
	case unstable.Array:
		n.kind = list
		for elements := from.Children(); elements.Next(); {
			element := c.value(nil, elements.Node())
			// An element without text gets the name of its kind, for an error message to quote.
			element.text = cmp.Or(string(elements.Node().Data), elements.Node().Kind.String())
			n.children = append(n.children, element)
		}
	default:
		n.text = string(from.Data)
		// Rewrite integers such as 8_080 and 0x1f90 in plain decimal.
		if number, err := strconv.ParseInt(n.text, 0, 64); err == nil && from.Kind == unstable.Integer {
			n.text = strconv.FormatInt(number, 10)
		}
	}
	return n
}
