package config

import "slices"

// An entry is one table or value of a file, or one flag, under its full dotted key.
type entry struct {
	path  path
	kind  nodeKind
	text  string   // The value of a scalar.
	items []string // The elements of a list.
	line  int
	rule  int // The number of the rule that contains the entry, from 1, or 0 outside a rule.
}

// name returns the entry's key relative to its rule, or else to its section.
func (e entry) name() path {
	if e.rule > 0 {
		return e.path[3:]
	}
	return e.path[2:]
}

// maxDepth is more parts than any valid key has. Paths are cut off at this depth, so that
// a file with a very long table header does not copy the header for every key below it.
const maxDepth = 8

// flatten appends an entry for each of the nodes, and for everything nested in them.
// parent is the path of the table that contains the nodes.
func flatten(entries []entry, parent path, nodes []node) []entry {
	for _, n := range nodes {
		if n.kind == table || n.kind == tableList {
			parent, n.key = n.key[:min(len(n.key), maxDepth)], nil // A header's key is absolute.
		}
		full := slices.Concat(parent, n.key[:min(len(n.key), maxDepth-len(parent))])
		switch {
		case n.kind == inlineTable:
			entries = flattenTable(entries, full, table, n)
		case n.kind == list && len(n.children) > 0 && n.children[0].kind == inlineTable:
			// A list of inline tables means the same as a series of [[headers]].
			for _, element := range n.children {
				entries = flattenTable(entries, full, tableList, element)
			}
		default:
			e := entry{path: full, kind: n.kind, text: n.text, line: n.line}
			for _, element := range n.children {
				e.items = append(e.items, element.text)
			}
			entries = append(entries, e)
		}
	}
	return entries
}

// flattenTable appends an entry of the given kind for an inline table, and then the table's
// contents. Any other node becomes an empty scalar, which the builder refuses.
func flattenTable(entries []entry, at path, kind nodeKind, n node) []entry {
	if n.kind != inlineTable {
		return append(entries, entry{path: at, line: n.line})
	}
	return flatten(append(entries, entry{path: at, kind: kind, line: n.line}), at, n.children)
}
