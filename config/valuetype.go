package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// A valueType is the syntax and the range of a key's values. Every key has a range, so
// a Config that was written in Go is held to the same ranges as a file. This file has
// the constructors, and values.go has the types that keys use.
type valueType[V comparable] struct {
	// parse reads a value as it is written in a file.
	parse func(text string) (V, error)
	// valid reports whether a field may hold the value. The zero value, which
	// stands for the default, is always valid.
	valid func(V) bool
	// format returns the value as listings show it.
	format func(V) string
}

// newValueType returns a type whose values are formatted by fmt.Sprint.
func newValueType[V comparable](parse func(string) (V, error), valid func(V) bool) valueType[V] {
	return valueType[V]{parse, valid, func(value V) string { return fmt.Sprint(value) }}
}

// shownBy returns t with another format.
func (t valueType[V]) shownBy(format func(V) string) valueType[V] {
	return valueType[V]{t.parse, t.valid, format}
}

// showing returns t with a word in place of one special value.
func (t valueType[V]) showing(special V, word string) valueType[V] {
	return t.shownBy(func(value V) string { return cmp.Or(textIf(value == special, word), t.format(value)) })
}

// upTo returns the type of the numbers from zero to most. NaN is out of range.
func upTo[V ~int | ~int64 | ~float64](most V, parse func(string) (V, error)) valueType[V] {
	return newValueType(parse, func(value V) bool { return value >= 0 && value <= most })
}

// notNegative returns a type without an upper bound, for limits where a program may use
// the largest integer to mean "no limit".
func notNegative[V ~int | ~int64](parse func(string) (V, error)) valueType[V] {
	return newValueType(parse, func(value V) bool { return value >= 0 })
}

// unrestricted returns a type for which every Go value is valid.
func unrestricted[V comparable](parse func(string) (V, error)) valueType[V] {
	return newValueType(parse, func(V) bool { return true })
}

// counts returns the type of the whole numbers from 1 to most.
func counts(most int) valueType[int] {
	return upTo(most, func(text string) (int, error) {
		if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && n >= 1 && n <= most {
			return n, nil
		}
		return 0, fmt.Errorf("is not a whole number from 1 to %d: write one, or leave the key out for the default", most)
	})
}

// aboveZero returns a parser that refuses zero, which a field would take to mean the default.
func aboveZero[V ~int64](parse func(string) (V, error)) func(string) (V, error) {
	return func(text string) (V, error) {
		value, err := parse(text)
		if err == nil && value == 0 {
			err = errors.New("is zero: write a larger value, or leave the key out for the default")
		}
		return value, err
	}
}

// zeroAs returns a parser that reads zero as a special value, because a zero field means the default.
func zeroAs[V comparable](parse func(string) (V, error), special V) func(string) (V, error) {
	return func(text string) (V, error) {
		value, err := parse(text)
		return cmp.Or(value, special), err
	}
}

// orWords returns a parser that also accepts each of the words, as a name for the special value.
func orWords[V any](parse func(string) (V, error), special V, words ...string) func(string) (V, error) {
	return func(text string) (V, error) {
		if isWord(text, words...) {
			return special, nil
		}
		return parse(text)
	}
}

// isWord reports whether text is one of the lower-case words, ignoring case and surrounding space.
func isWord(text string, words ...string) bool {
	return slices.Contains(words, strings.ToLower(strings.TrimSpace(text)))
}

// A choice is one word of an enumeration, and the value that the word stands for.
type choice[V any] struct {
	word  string
	value V
}

// enum returns the type of a key that takes one of a few words.
func enum[V comparable](choices []choice[V]) valueType[V] {
	var zero V
	parse := func(text string) (V, error) {
		words := make([]string, len(choices))
		for i, c := range choices {
			if isWord(text, c.word) {
				return c.value, nil
			}
			words[i] = strconv.Quote(c.word)
		}
		return zero, fmt.Errorf("is not %s", english.WordSeries(words, "or"))
	}
	format := func(value V) string {
		if i := slices.IndexFunc(choices, func(c choice[V]) bool { return c.value == value }); i >= 0 {
			return choices[i].word
		}
		return ""
	}
	return valueType[V]{parse, func(value V) bool { return value == zero || format(value) != "" }, format}
}
