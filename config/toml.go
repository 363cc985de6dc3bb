package config

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// maxDepth is more parts than any key has. What is deeper is unknown by its
// first parts already, and a file of one endless key stays cheap.
const maxDepth = 8

// A form is what kind of thing an entry is.
type form uint8

const (
	scalar form = iota
	table
	tableList // [[a]]
	list
)

// An entry is one table or value of a file, or one flag.
type entry struct {
	path  path
	form  form
	text  string   // of a scalar
	items []string // of a list
	line  int
	rule  int // the number of the rule that it is in, from 1
}

// A scanner flattens a TOML document. The decoder would do that too, but forgets
// the lines, and stops at the first bad value.
type scanner struct {
	parser  unstable.Parser
	entries []entry

	line, counted int // the line at offset counted
}

// scan returns the entries up to the first error of syntax, if any.
func scan(document []byte) ([]entry, *Error) {
	s := &scanner{line: 1}
	s.parser.Reset(document)
	var current path
	for s.parser.NextExpression() {
		switch node := s.parser.Expression(); node.Kind {
		case unstable.Table:
			current = s.add(nil, node, entry{form: table})
		case unstable.ArrayTable:
			current = s.add(nil, node, entry{form: tableList})
		default:
			s.addValue(current, node)
		}
	}
	bad, ok := errors.AsType[*unstable.ParserError](s.parser.Error())
	if !ok {
		return s.entries, nil
	}
	return s.entries, syntaxError(document, s.parser.Shape(s.parser.Range(bad.Highlight)).Start.Line, bad.Message)
}

func (s *scanner) add(under path, node *unstable.Node, e entry) path {
	e.path = slices.Clone(under)
	for parts := node.Key(); parts.Next(); {
		offset := int(parts.Node().Raw.Offset)
		s.line += bytes.Count(s.parser.Data()[s.counted:offset], []byte("\n"))
		s.counted = offset
		if len(e.path) < maxDepth {
			e.path = append(e.path, string(parts.Node().Data))
		}
	}
	e.line = s.line
	s.entries = append(s.entries, e)
	return e.path
}

func (s *scanner) addValue(under path, node *unstable.Node) {
	value := node.Value()
	text := string(value.Data)
	switch value.Kind {
	case unstable.InlineTable:
		s.addTable(s.add(under, node, entry{form: table}), value)
	case unstable.Array:
		s.addList(s.add(under, node, entry{form: list}), value)
	case unstable.Integer:
		if n, err := strconv.ParseInt(text, 0, 64); err == nil { // 8_080, 0x1f90
			text = strconv.FormatInt(n, 10)
		}
		fallthrough
	default:
		s.add(under, node, entry{text: text})
	}
}

func (s *scanner) addTable(under path, table *unstable.Node) {
	for children := table.Children(); children.Next(); {
		s.addValue(under, children.Node())
	}
}

// addList fills in the list that was just added. A list of inline tables reads
// like [[tables]].
func (s *scanner) addList(under path, array *unstable.Node) {
	last := len(s.entries) - 1
	tables := array.Child() != nil && array.Child().Kind == unstable.InlineTable
	if tables {
		s.entries = s.entries[:last]
	}
	for children := array.Children(); children.Next(); {
		switch child := children.Node(); {
		case !tables:
			s.entries[last].items = append(s.entries[last].items, cmp.Or(string(child.Data), child.Kind.String()))
		case child.Kind == unstable.InlineTable:
			s.entries = append(s.entries, entry{path: under, form: tableList, line: s.line})
			s.addTable(under, child)
		default:
			s.entries = append(s.entries, entry{path: under, line: s.line})
		}
	}
}

// syntaxError adds the likely cause to the parser's message.
func syntaxError(document []byte, line int, message string) *Error {
	text := string(bytes.SplitN(document, []byte("\n"), line+1)[line-1])
	before, _, _ := strings.Cut(text, "#")
	name, value, assigned := strings.Cut(before, "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)

	problem := "not valid TOML (" + strings.Trim(strconv.Quote(message), `"`) + ")"
	switch {
	case strings.ContainsAny(before, "“”‘’„"):
		problem += `: replace the curly quotes with straight ones, "`
	case strings.Contains(before, "\u00a0"):
		problem += ": replace the no-break space with a plain one"
	case strings.Contains(strings.TrimSuffix(text, "\r"), "\r"):
		problem += ": save the file with LF or CRLF line ends"
	case strings.HasPrefix(name, "```"):
		problem += ": remove this Markdown fence"
	case assigned && (name == "redis" || strings.Contains(name, "token") || strings.Contains(value, "@")):
		problem = "not valid TOML: put the value in straight quotes" // which may be a secret
	case assigned && value != "" && !strings.ContainsAny(value[:1], `"'[{`):
		problem += ": text needs quotes, " + quote(value)
	case !assigned && !strings.HasPrefix(name, "["):
		problem += `: write key = "value", or start a comment with #`
	}
	return &Error{Line: line, Problem: problem}
}
