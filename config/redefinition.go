package config

// This file enforces TOML's rules against defining a table twice. go-toml's decoder does
// that too, but its time grows with the square of the number of keys.

// A definition says how a key of a TOML document came to exist.
type definition uint8

const (
	asHeaderPrefix definition = iota // a in [a.b]
	asHeader                         // [a]
	asListHeader                     // [[a]]
	asDottedPrefix                   // a in a.b = 1
	asValue                          // a = 1, or a = { b = 1 }
)

// A keyTree is a key of a document, with the keys below it.
type keyTree struct {
	defined  definition
	children map[string]*keyTree
}

// child returns the key with a name below t. If the key is new, it gets the given definition.
func (t *keyTree) child(name string, as definition) (child *keyTree, isNew bool) {
	if child = t.children[name]; child != nil {
		return child, false
	}
	if t.children == nil {
		t.children = make(map[string]*keyTree)
	}
	child = &keyTree{defined: as}
	t.children[name] = child
	return child, true
}

// findRedefinition returns an error for the first key among the nodes, or nested in them,
// that defines a table twice or extends an inline table.
func findRedefinition(nodes []node) (err *Error) {
	root := new(keyTree)
	current := root
	for _, n := range nodes {
		switch n.kind {
		case table:
			current, err = root.addHeader(n, asHeader)
		case tableList:
			current, err = root.addHeader(n, asListHeader)
		default:
			err = current.addValue(n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addHeader records a table header, and returns the table that the header opens.
func (t *keyTree) addHeader(header node, as definition) (*keyTree, *Error) {
	for i, part := range header.key {
		var isNew bool
		t, isNew = t.child(part, asHeaderPrefix)
		switch isPrefix := i < len(header.key)-1; {
		case isPrefix && t.defined != asValue:
		case isNew, t.defined == asHeaderPrefix && as == asHeader:
			t.defined = as
		case t.defined == asListHeader && as == asListHeader:
			t.children = nil // The header starts a new element of the list.
		default:
			return nil, redefinitionError(header, part)
		}
	}
	return t, nil
}

// addValue records the key of a value, and checks the tables inside the value.
func (t *keyTree) addValue(value node) *Error {
	for i, part := range value.key {
		var isNew bool
		t, isNew = t.child(part, asDottedPrefix)
		if isPrefix := i < len(value.key)-1; !isNew && (!isPrefix || t.defined != asDottedPrefix) {
			return redefinitionError(value, part)
		}
	}
	t.defined = asValue
	return findRedefinition(value.children)
}

func redefinitionError(n node, part string) *Error {
	return &Error{Line: n.line, Problem: quoteKey(part) + " is already defined: write each table once, with all of its keys"}
}
