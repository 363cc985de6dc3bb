package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// This file parses numbers with units. Each error says what is wrong and what to write
// instead. It reads as a sentence once the caller has put the quoted value in front.

const (
	maxRate       = 1000 * shaper.Gbit
	maxPacketRate = 1e9
	maxSize       = 1 << 50
)

var (
	quantityPattern = regexp.MustCompile(`^(-?)\+?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)[\s\p{Zs}]*(.*)$`)
	unitPattern     = regexp.MustCompile(`(?i)^([kmgt]i?)?(bits?|bytes?|bps|b)?$`)
	timePattern     = regexp.MustCompile(`([0-9.]+)[\s\p{Zs}]*(\pL+)[\s\p{Zs}]*`)
	daysPattern     = regexp.MustCompile(`[0-9.]+d(ays?)?`)

	multiples = map[string]float64{
		"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}
	longTimeUnits = strings.NewReplacer(
		"seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")
)

// A quantity is a number, and the text that follows the number.
type quantity struct {
	number float64
	digits string // The number as it was written.
	unit   string
}

// parseQuantity splits text into a number and a unit. Errors offer the example.
func parseQuantity(text, example string) (quantity, error) {
	m := quantityPattern.FindStringSubmatch(strings.TrimSpace(text))
	switch {
	case m == nil:
		return quantity{}, fmt.Errorf("does not start with a number: write it like %s", example)
	case m[1] != "":
		return quantity{}, fmt.Errorf("is negative: write it like %s", example)
	case m[3] != "" && strings.ContainsAny(m[3][:1], ",._'0123456789"):
		return quantity{}, errors.New("has a separator in its number: write 1500 or 1.5, with nothing between the thousands")
	}
	number, err := strconv.ParseFloat(m[2], 64)
	if err != nil {
		return quantity{}, errors.New("is too large")
	}
	return quantity{number, m[2], m[3]}, nil
}

// cutInterval splits "MB/10ms" into "MB" and the interval in seconds. A unit
// without a slash has an interval of one second.
func cutInterval(unit string) (rest string, seconds float64, err error) {
	rest, per, found := strings.Cut(unit, "/")
	if !found {
		return rest, 1, nil
	}
	if per = strings.TrimSpace(per); !quantityPattern.MatchString(per) {
		per = "1" + per
	}
	interval, err := ParseDuration(per)
	if err != nil {
		return "", 0, errors.New(`needs a time after the slash, in ms, s, m, h or d, like "/s", "/10ms" or "/30d"`)
	} else if interval == 0 {
		return "", 0, errors.New(`needs a time above zero after the slash, like "/s" or "/10ms"`)
	}
	return strings.TrimSpace(rest), interval.Seconds(), nil
}

// parseRate reads a rate in bits ("10mbit", "10 Mbit/s", "10Mbps"), in bytes
// ("1.5MB/s", "512KiB/s"), for an interval ("1500B/10ms"), or "unlimited".
func parseRate(text string) (shaper.Rate, error) {
	if isWord(text, "unlimited") {
		return 0, nil
	}
	q, err := parseQuantity(text, `"10mbit", "1.5MB/s" or "unlimited"`)
	if err != nil {
		return 0, err
	}
	if q.number == 0 {
		return 0, errors.New(`would let nothing through: for no limit, write "unlimited"`)
	}
	unit, seconds, err := cutInterval(q.unit)
	if err != nil {
		return 0, err
	}
	m := unitPattern.FindStringSubmatch(unit)
	if m == nil {
		return 0, errors.New(`has an unknown unit: write bits like "10mbit", or bytes like "1.5MB/s"`)
	}
	prefix, kind := m[1], m[2]
	suggestion := suggestRate(q, unit, prefix, seconds)

	bytes := q.number * multiples[strings.ToLower(prefix)] / seconds
	switch lower := strings.ToLower(kind); {
	case kind == "":
		return 0, fmt.Errorf("has no unit: %s", suggestion)
	case lower == "bps" && strings.Contains(q.unit, "/"):
		return 0, fmt.Errorf("gives the interval twice: %s", suggestion)
	case kind == "BPS", kind == "b" && prefix == strings.ToLower(prefix):
		// If all letters have the same case, the case of the B does not tell bits from bytes.
		return 0, fmt.Errorf("could be bits or bytes: %s", suggestion)
	case strings.HasPrefix(lower, "bit"), kind[0] == 'b' && !strings.HasPrefix(lower, "byte"):
		bytes /= 8
	}
	if rate := shaper.Rate(bytes); rate > 0 && rate <= maxRate {
		return rate, nil
	}
	return 0, errors.New(`is out of range: the maximum is "1tbit", and "unlimited" is no limit`)
}

// suggestRate offers a rate in bits and in bytes for a value whose unit is missing or ambiguous.
func suggestRate(q quantity, unit, prefix string, seconds float64) string {
	// People who leave out the whole unit usually count in megabits, or in kilobits if the number is larger.
	if unit == "" && seconds == 1 {
		if q.number <= 1000 {
			prefix = "m"
		} else if q.number < 100_000 {
			prefix = "k"
		}
	}
	bitInterval, byteInterval := "", "/s"
	if _, interval, _ := strings.Cut(q.unit, "/"); seconds != 1 {
		bitInterval, byteInterval = "/"+interval, "/"+interval
	}
	return fmt.Sprintf("write %s for bits, or %s for bytes",
		quote(q.digits+strings.ToLower(prefix)+"bit"+bitInterval), quote(q.digits+canonicalPrefix(prefix)+"B"+byteInterval))
}

// canonicalPrefix spells a prefix as SI and IEC do: "k", "M" or "Ki".
func canonicalPrefix(prefix string) string {
	if strings.EqualFold(prefix, "k") || prefix == "" {
		return strings.ToLower(prefix)
	}
	return strings.ToUpper(prefix[:1]) + strings.ToLower(prefix[1:])
}

// parsePacketRate reads a number of datagrams for an interval, such as "500/s"
// or "20/10ms", or "unlimited".
func parsePacketRate(text string) (shaper.PacketRate, error) {
	if isWord(text, "unlimited", "none") {
		return 0, nil
	}
	q, err := parseQuantity(text, `"500/s" or "unlimited"`)
	if err != nil {
		return 0, err
	}
	unit, seconds, err := cutInterval(q.unit)
	perInterval := strings.Contains(q.unit, "/")
	switch rate := q.number / seconds; {
	case err != nil:
		return 0, err
	case q.number == 0:
		return 0, errors.New(`would let nothing through: for no limit, write "unlimited"`)
	case perInterval && !isWord(unit, "", "packet", "packets"), !perInterval && !isWord(unit, "pps"):
		return 0, fmt.Errorf(`is not a count for an interval: write "%s/s"`, q.digits)
	case rate == 0 || rate > maxPacketRate:
		return 0, errors.New(`is out of range: the maximum is "1000000000/s", and "unlimited" is no limit`)
	default:
		return shaper.PacketRate(rate), nil
	}
}

// parseSize reads a number of bytes, such as "1500B", "64kB" or "1.5 MiB".
func parseSize(text string) (int64, error) {
	q, err := parseQuantity(text, `"64KiB" or "1.5MB"`)
	if err != nil || q.number == 0 && q.unit == "" {
		return 0, err
	}
	m := unitPattern.FindStringSubmatch(q.unit)
	switch {
	case q.unit == "" && q.number <= 1024:
		return 0, fmt.Errorf(`has no unit: write "%[1]sB", "%[1]skB" or "%[1]sMB"`, q.digits)
	case m != nil && m[2] == "":
		return 0, fmt.Errorf(`has no unit: write "%s%sB"`, q.digits, canonicalPrefix(m[1]))
	case m != nil && m[2] == "b" && m[1] != strings.ToLower(m[1]):
		return 0, fmt.Errorf(`spells bits, and a size is in bytes: write "%s%sB" if you mean bytes`, q.digits, canonicalPrefix(m[1]))
	case m == nil || !isWord(m[2], "b", "byte", "bytes"):
		return 0, errors.New(`is not a size in bytes: write it like "1500B", "64KiB" or "1.5MB"`)
	}
	size := q.number * multiples[strings.ToLower(m[1])]
	if size > maxSize || size > 0 && size < 1 {
		return 0, errors.New(`is out of range: a size is from "1B" to "1024TiB"`)
	}
	return int64(math.Round(size)), nil
}

// ParseDuration reads a time, such as "250ms", "1.5 s", "2m" or "30d". A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	q, err := parseQuantity(text, `"250ms" or "1.5s"`)
	switch {
	case err != nil || q.number == 0 && q.unit == "":
		return 0, err
	case q.unit == "":
		return 0, fmt.Errorf(`has no unit: write "%[1]sms" or "%[1]ss"`, q.digits)
	}
	plain := timePattern.ReplaceAllString(strings.ToLower(q.digits+q.unit), "$1$2")
	d, err := time.ParseDuration(longTimeUnits.Replace(daysPattern.ReplaceAllStringFunc(plain, daysAsHours)))
	if err != nil || d > Never || d == 0 && q.number > 0 {
		return 0, errors.New(`is not a time from 1ns to 100 years, in ms, s, m, h or d: write it like "250ms" or "1.5s"`)
	}
	return d, nil
}

// daysAsHours rewrites a match of daysPattern, because time.ParseDuration has no days.
func daysAsHours(text string) string {
	digits, _, _ := strings.Cut(text, "d")
	days, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return text
	}
	return strconv.FormatFloat(days*24, 'f', 12, 64) + "h"
}

// suggestPercentage offers a percentage for a number that lacks the percent sign. A number below
// 1 is usually a fraction, but people also write 0.5 for half a percent.
func suggestPercentage(q quantity) string {
	asFraction := formatPercentage(fault.Probability(q.number))
	switch {
	case q.unit != "" || q.number > 100:
		return `write it like "1%" or "0.5%"`
	case q.number < 0.1:
		return fmt.Sprintf("write %q", asFraction)
	case q.number <= 1:
		return fmt.Sprintf(`write %q or "%s%%"`, asFraction, q.digits)
	default:
		return fmt.Sprintf(`write "%s%%"`, q.digits)
	}
}

// parsePercentage reads a percentage, such as "1%" or "0.5 %".
func parsePercentage(text string) (fault.Probability, error) {
	q, err := parseQuantity(text, `"1%" or "0.5%"`)
	switch {
	case err != nil || q.number == 0 && q.unit == "":
		return 0, err
	case q.unit != "%":
		return 0, errors.New("is not a percentage: " + suggestPercentage(q))
	case q.number > 100:
		return 0, errors.New(`is out of range: the maximum is "100%"`)
	}
	return fault.Probability(q.number / 100), nil
}

// parseAmount reads a size or a time or, if packets is set, a count of packets.
func parseAmount(text string, packets bool) (shaper.Amount, error) {
	examples := `a size like "64KiB" or a time like "50ms"`
	if packets {
		examples = `a size like "64KiB", a time like "50ms" or a count like "100 packets"`
	}
	q, err := parseQuantity(text, examples)
	if err != nil {
		return shaper.Amount{}, err
	}
	if size, err := parseSize(text); err == nil || strings.HasSuffix(strings.ToLower(q.unit), "b") {
		return shaper.Bytes(size), err
	}
	if q.unit == "M" {
		return shaper.Amount{}, fmt.Errorf(`could be a size or a time: write "%[1]sMB" or "%[1]sm"`, q.digits)
	}
	if d, err := ParseDuration(text); err == nil {
		return shaper.Time(d), nil
	}
	if n, err := strconv.ParseInt(q.digits, 10, 32); err == nil && packets && isWord(q.unit, "packet", "packets") {
		return shaper.Packets(n), nil
	}
	if q.unit == "" {
		return shaper.Amount{}, fmt.Errorf("has no unit: write %s", examples)
	}
	return shaper.Amount{}, fmt.Errorf("is not %s", examples)
}
