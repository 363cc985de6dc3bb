package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An Error is one problem with a configuration.
type Error struct {
	File string `json:"file,omitempty"` // Empty unless the configuration came from a file.
	Line int    `json:"line,omitempty"` // From 1, or 0 if the problem concerns the whole file.
	// Key is the dotted key, or the flag. It is empty for a syntax error.
	Key string `json:"key,omitempty"`
	// Problem says what is wrong, and how to fix it.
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

// maxShown is the largest number of errors that one message lists.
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

func (errs Errors) sortByLine() {
	slices.SortStableFunc(errs, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
}

// orNil converts errs to an error, which is nil if there are no problems.
func (errs Errors) orNil() error {
	if len(errs) == 0 {
		return nil
	}
	return errs
}

// quote prepares a user's text for a message: it shortens the text and escapes control characters.
func quote(text string) string {
	const maxLength = 60
	if len(text) > maxLength {
		text = strings.ToValidUTF8(text[:maxLength], "") + "…"
	}
	return strconv.Quote(text)
}
