package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A path is a dotted key, split into its parts.
type path []string

// String returns the path as it is written in TOML.
func (p path) String() string {
	parts := make([]string, len(p))
	for i, part := range p {
		parts[i] = quoteKey(part)
	}
	return strings.Join(parts, ".")
}

var bareKey = regexp.MustCompile(`^([\w-]+|rule\[\d+\])$`)

// quoteKey returns one part of a path, in quotes if TOML requires them.
func quoteKey(part string) string {
	if bareKey.MatchString(part) {
		return part
	}
	return strconv.Quote(part)
}

func (p path) hasPrefix(prefix path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// cutDirection removes a leading "up" or "down" from a shaping key. It also returns the
// directions that the key sets, which are both if the key names neither.
func (p path) cutDirection() (affected []Direction, rest path) {
	if isDirection(p[0]) {
		return []Direction{Direction(p[0])}, p[1:]
	}
	return directions, p
}

func isDirection(word string) bool { return slices.Contains(directions, Direction(word)) }
