package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// An Error is one problem with a configuration.
type Error struct {
	File string `json:"file,omitempty"` // empty unless it came from one
	Line int    `json:"line,omitempty"` // from 1, or 0 for the whole file
	// Key is the dotted key, or the flag. It is empty for bad syntax.
	Key string `json:"key,omitempty"`
	// Problem says what is wrong, and how to mend it.
	Problem string `json:"problem"`
}

func (e *Error) Error() string {
	var parts []string
	if e.Line > 0 {
		parts = append(parts, fmt.Sprintf("%s:%d", e.File, e.Line))
	} else if e.File != "" {
		parts = append(parts, e.File)
	}
	if e.Key != "" {
		parts = append(parts, e.Key)
	}
	return strings.Join(append(parts, e.Problem), ": ")
}

// Errors are all the problems with a configuration, in the order of its lines.
type Errors []*Error

// maxShown is how many errors a message lists. More would bury the first.
const maxShown = 100

// Error returns a line for each problem.
func (errs Errors) Error() string {
	var lines []string
	for _, e := range errs[:min(len(errs), maxShown)] {
		lines = append(lines, e.Error())
	}
	if len(errs) > maxShown {
		lines = append(lines, fmt.Sprintf("and %d more", len(errs)-maxShown))
	}
	return strings.Join(lines, "\n")
}

func (errs Errors) orNil() error {
	if len(errs) == 0 {
		return nil
	}
	return errs
}

// A path is a dotted key.
type path []string

var bareKey = regexp.MustCompile(`^([\w-]+|rule\[\d+\])$`)

// String returns the path as TOML spells it.
func (p path) String() string {
	parts := make([]string, len(p))
	for i, part := range p {
		parts[i] = part
		if !bareKey.MatchString(part) {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// quote returns a user's text for a message, so that it stays text and is short.
func quote(text string) string {
	const longest = 60
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return strconv.Quote(text)
}
