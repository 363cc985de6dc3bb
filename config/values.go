package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

const (
	maxCount = math.MaxInt32
	// maxDelay is small enough that several delays can be added without an overflow.
	maxDelay = Never / 8
)

// The value types of keys.
var (
	booleans         = enum([]choice[bool]{{"true", true}, {"false", false}})
	names            = unrestricted(parseName).shownBy(quoteKey)
	seeds            = unrestricted(parseSeed).shownBy(func(seed *uint64) string { return strconv.FormatUint(*seed, 10) })
	connectionLimits = notNegative(orWords(counts(maxCount).parse, maxCount, "none", "unlimited")).showing(maxCount, "none")

	rates       = upTo(maxRate, parseRate)
	guarantees  = upTo(maxRate, orWords(parseGuarantee, 0, "none", "0")).shownBy(formatRate)
	packetRates = upTo(maxPacketRate, parsePacketRate)

	percentages = upTo(1, parsePercentage).shownBy(formatPercentage)
	chances     = newValueType(zeroAs(parsePercentage, NoChance), func(p fault.Probability) bool { return percentages.valid(p) || p == NoChance })
	lossBursts  = valueType[float64]{orWords(parseLossBurst, 0, "independent"), validLossBurst, formatLossBurst}

	delays            = upTo(maxDelay, ParseDuration)
	positiveDurations = upTo(Never, aboveZero(ParseDuration))
	idleTimeouts      = upTo(Never, orWords(zeroAs(ParseDuration, Never), Never, "never", "none")).showing(Never, "never")
	drainTimes        = newValueType(zeroAs(ParseDuration, NoDrain), func(d time.Duration) bool { return d >= 0 || d == NoDrain }).showing(NoDrain, "0s")

	bursts      = newValueType(parseSizeOrTime, isSizeOrTime)
	queueLimits = newValueType(parseQueueLimit, validQueueLimit)
	cutPoints   = valueType[shaper.Amount]{orWords(parseSizeOrTime, shaper.Amount{}, "never", "none"), isSizeOrTime, formatCutPoint}
)

func parseName(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("is empty: write a name, or leave the key out")
	}
	return text, nil
}

func parseSeed(text string) (*uint64, error) {
	seed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return nil, errors.New("is not a whole number from 0 up")
	}
	return &seed, nil
}

func parseZone(text string) (*time.Location, error) {
	zone, err := time.LoadLocation(strings.TrimSpace(text))
	if err != nil || strings.TrimSpace(text) == "" {
		return nil, errors.New(`is not a known time zone: write it like "Europe/Paris" or "UTC"`)
	}
	return zone, nil
}

func parseGuarantee(text string) (shaper.Rate, error) {
	if isWord(text, "unlimited") {
		return 0, errors.New(`is more than any link has: write a rate, or "none"`)
	}
	return parseRate(text)
}

func parseLossBurst(text string) (float64, error) {
	if q, err := parseQuantity(text, ""); err == nil && q.unit == "" && q.number >= 1 && q.number <= maxCount {
		return q.number, nil
	}
	return 0, errors.New(`is not the mean length of a run of losses: write a number from 1 up, or "independent"`)
}

func validLossBurst(n float64) bool { return n == 0 || n >= 1 && !math.IsInf(n, 1) }

func formatLossBurst(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func parseSizeOrTime(text string) (shaper.Amount, error) { return parseAmount(text, false) }

func isSizeOrTime(a shaper.Amount) bool {
	return a == shaper.Amount{} || a.N >= 0 && (a.Unit == shaper.ByteUnit || a.Unit == shaper.TimeUnit)
}

func parseQueueLimit(text string) (shaper.Amount, error) { return parseAmount(text, true) }

func validQueueLimit(a shaper.Amount) bool {
	return isSizeOrTime(a) || a.Unit == shaper.PacketUnit && a.N >= 0
}

// formatCutPoint does not round a size, because a cut happens at an exact byte.
func formatCutPoint(a shaper.Amount) string {
	if a.Unit == shaper.TimeUnit {
		return time.Duration(a.N).String()
	}
	return strconv.FormatInt(a.N, 10) + " B"
}
