package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

const maxCount = math.MaxInt32

// choices are the words that a key takes, and what they stand for.
type choices[T comparable] []choice[T]

type choice[T comparable] struct {
	word  string
	value T
}

func (c choices[T]) parse(text string) (value T, err error) {
	words := make([]string, len(c))
	for i, choice := range c {
		if isWord(text, choice.word) {
			return choice.value, nil
		}
		words[i] = strconv.Quote(choice.word)
	}
	return value, fmt.Errorf("is not %s", english.WordSeries(words, "or"))
}

func (c choices[T]) valid(value T) bool {
	var zero T
	return value == zero || c.name(value) != ""
}

func (c choices[T]) name(value T) string {
	if i := slices.IndexFunc(c, func(c choice[T]) bool { return c.value == value }); i >= 0 {
		return c[i].word
	}
	return ""
}

func countUpTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && n >= 1 && n <= most {
			return n, nil
		}
		return 0, fmt.Errorf("is not a whole number from 1 to %d: write one, or leave the key out for the default", most)
	}
}

func countOr(n int, otherwise string) string {
	if n == 0 {
		return otherwise
	}
	return strconv.Itoa(n)
}

func parseCap(text string) (int, error) {
	if isWord(text, "none", "unlimited") {
		return maxCount, nil
	}
	return countUpTo(maxCount)(text)
}

func showCap(n int) string {
	if n == maxCount {
		return "none"
	}
	return countOr(n, "")
}

func aboveZero[T ~int64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		v, err := parse(text)
		if err == nil && v == 0 {
			err = errors.New("is zero: write more, or leave the key out for the default")
		}
		return v, err
	}
}

func amount(packets bool) func(string) (shaper.Amount, error) {
	return func(text string) (shaper.Amount, error) { return parseAmount(text, packets) }
}

func parseDrain(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	return cmp.Or(d, NoDrain), err
}

func parseIdleTimeout(text string) (time.Duration, error) {
	if isWord(text, "never", "none") {
		return Never, nil
	}
	d, err := ParseDuration(text)
	if d == 0 {
		d = Never
	}
	return d, err
}

func showIdleTimeout(p *Proxy) string {
	switch {
	case p.IdleTimeout == Never, p.IdleTimeout == 0 && p.Protocol == TCP:
		return "never"
	case p.IdleTimeout != 0:
		return p.IdleTimeout.String()
	case p.Protocol == UDP:
		return defaults.UDPIdleTimeout.String()
	default:
		return "never for TCP, " + defaults.UDPIdleTimeout.String() + " for UDP"
	}
}

func parseGuarantee(text string) (shaper.Rate, error) {
	if isWord(text, "none", "0") {
		return 0, nil
	} else if isWord(text, "unlimited") {
		return 0, errors.New(`is more than any link has: write a rate, or "none"`)
	}
	return ParseRate(text)
}

func parseCut(text string) (shaper.Amount, error) {
	if isWord(text, "never", "none") {
		return shaper.Amount{}, nil
	}
	return parseAmount(text, false)
}

func parseChance(text string) (fault.Probability, error) {
	share, err := parseShare(text)
	return cmp.Or(share, NoChance), err
}

func parseRun(text string) (float64, error) {
	if isWord(text, "independent") {
		return 0, nil
	}
	if q, err := parseQuantity(text, ""); err == nil && q.unit == "" && q.number >= 1 && q.number <= maxCount {
		return q.number, nil
	}
	return 0, errors.New(`is not the mean length of a run: write a number from 1 up, or "independent"`)
}

func parseSeed(text string) (*uint64, error) {
	seed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return nil, errors.New("is not a whole number from 0 up")
	}
	return &seed, nil
}

func showSeed(p *Proxy) string {
	if p.Seed == nil {
		return ""
	}
	return strconv.FormatUint(*p.Seed, 10)
}

func parseZone(text string) (*time.Location, error) {
	zone, err := time.LoadLocation(strings.TrimSpace(text))
	if err != nil || strings.TrimSpace(text) == "" {
		return nil, errors.New(`is no known zone: write it like "Europe/Paris" or "UTC"`)
	}
	return zone, nil
}

func parseName(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("is empty: write a name, or leave the key out")
	}
	return text, nil
}
