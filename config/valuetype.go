package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// A valueType is the syntax and the range of a key's values. Every key has one, so
// a Config that was written in Go is held to the same ranges as a file.
type valueType[V any] interface {
	// parse reads a value as a file spells it.
	parse(text string) (V, error)
	// valid reports whether a field may hold the value. The zero value, which
	// stands for the default, is always valid.
	valid(value V) bool
}

// ranged is a valueType that is made of two functions.
type ranged[V any] struct {
	parser  func(string) (V, error)
	inRange func(V) bool
}

func (r ranged[V]) parse(text string) (V, error) { return r.parser(text) }

func (r ranged[V]) valid(value V) bool { return r.inRange(value) }

type number interface{ ~int | ~int64 | ~float64 }

// upTo returns the type of the numbers from zero to most. NaN is not among them.
func upTo[V number](most V, parse func(string) (V, error)) valueType[V] {
	return ranged[V]{parse, func(value V) bool { return value >= 0 && value <= most }}
}

// notNegative returns a type for limits where a program may use the largest integer for "no limit".
func notNegative[V ~int | ~int64](parse func(string) (V, error)) valueType[V] {
	return ranged[V]{parse, func(value V) bool { return value >= 0 }}
}

// unrestricted returns a type for which every Go value is valid.
func unrestricted[V any](parse func(string) (V, error)) valueType[V] {
	return ranged[V]{parse, func(V) bool { return true }}
}

func counts(most int) valueType[int] { return upTo(most, countUpTo(most)) }

// maxDelay leaves room to add several delays without an overflow.
const maxDelay = Never / 8

var (
	rates             = upTo(maxRate, ParseRate)
	packetRates       = upTo(maxPacketRate, parsePacketRate)
	shares            = upTo(1, parseShare)
	delays            = upTo(maxDelay, ParseDuration)
	positiveDurations = upTo(Never, aboveZero(ParseDuration))
	tableNames        = unrestricted(parseName)
	connectionCaps    = notNegative(parseCap)

	drainTimes = ranged[time.Duration]{parseDrain, func(d time.Duration) bool { return d >= 0 || d == NoDrain }}
	chances    = ranged[fault.Probability]{parseChance, func(s fault.Probability) bool { return shares.valid(s) || s == NoChance }}

	sizesOrTimes = ranged[shaper.Amount]{amount(false), isSizeOrTime}
	queueBounds  = ranged[shaper.Amount]{amount(true), func(a shaper.Amount) bool { return isSizeOrTime(a) || a.Unit == shaper.PacketUnit && a.N >= 0 }}
)

func isSizeOrTime(a shaper.Amount) bool {
	return a == shaper.Amount{} || a.N >= 0 && (a.Unit == shaper.ByteUnit || a.Unit == shaper.TimeUnit)
}

// validPrefixes refuses IPv4-mapped prefixes, because client addresses are unmapped
// before they are matched, so such a prefix would match nobody.
func validPrefixes(all []netip.Prefix) bool {
	return !slices.ContainsFunc(all, func(p netip.Prefix) bool { return !p.IsValid() || p.Masked().Addr().Is4In6() })
}

// A binding connects a key to the fields of a T that hold its value.
type binding[T any] struct {
	// parse returns a function that stores the value. Its error begins with the value.
	parse func(value) (apply func(*T), err error)
	// valid reports whether the stored value is in range.
	valid func(*T) bool
}

// field returns the binding of a key that sets one field.
func field[T, V any](at func(*T) *V, of valueType[V]) binding[T] {
	return binding[T]{
		parse: func(v value) (func(*T), error) {
			parsed, err := of.parse(v.text)
			if err != nil {
				return nil, fmt.Errorf("%s %w", quote(v.text), err)
			}
			return func(to *T) { *at(to) = parsed }, nil
		},
		valid: func(in *T) bool { return of.valid(*at(in)) },
	}
}

// fileField is like field, for a value that depends on the configuration's folder.
func fileField[T, V any](at func(*T) *V, parse func(*folder, string) (V, error), valid func(V) bool) binding[T] {
	return binding[T]{
		parse: func(v value) (func(*T), error) {
			return field(at, ranged[V]{func(text string) (V, error) { return parse(v.folder, text) }, valid}).parse(v)
		},
		valid: func(in *T) bool { return valid(*at(in)) },
	}
}

// then returns a binding that also calls update after it has stored a value.
func (b binding[T]) then(update func(*T)) binding[T] {
	return binding[T]{
		parse: func(v value) (func(*T), error) {
			apply, err := b.parse(v)
			return func(to *T) { apply(to); update(to) }, err
		},
		valid: b.valid,
	}
}

// checkRanges reports each key whose value is out of range.
func checkRanges[T any](c checker, keys []key[T], in *T) {
	for _, k := range keys {
		if !k.valid(in) {
			c.inRange(true, strings.Split(k.name, ".")...)
		}
	}
}
