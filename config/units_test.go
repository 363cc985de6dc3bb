package config

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/shaper"
)

// checkUnits checks that each accepted text gives its value, and that each refused text
// gives an error that contains the given words.
func checkUnits[T comparable](t *testing.T, parse func(string) (T, error), accepted map[string]T, refused map[string]string) {
	t.Helper()
	for text, want := range accepted {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
	for text, want := range refused {
		if got, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v and %v, want an error with %q", text, got, err, want)
		}
	}
}

func TestParseRate(t *testing.T) {
	const ten = 10 * shaper.Mbit
	checkUnits(t, parseRate, map[string]shaper.Rate{
		"10mbit": ten, "10 Mbit/s": ten, "10Mbps": ten, "10mbps": ten, "10Mb/s": ten, "10MBIT": ten, " 10\u00a0Mbits/sec ": ten,
		"1.25MB/s": ten, "1.25MB": ten, "1.25 MBps": ten, "1250 kbyte/s": ten, "1250KB/S": ten, "12500B/10ms": ten, "75MB/min": ten,
		"512KiB/s": 512 << 10, "8bit": 1, "8kibit": 1024, "1tbit": maxRate, ".5gbit": 500 * shaper.Mbit,
		"2592MB/30d": 1000, "86.4MB/day": 1000, "unlimited": 0, "Unlimited": 0,
	}, map[string]string{
		"1000": `"1000mbit" for bits, or "1000MB/s" for bytes`, "10M": `"10mbit" for bits, or "10MB/s" for bytes`, "10k/s": "no unit",
		"10mb/s": "bits or bytes", "10MBPS": "bits or bytes", "10kb": "bits or bytes",
		"0": "unlimited", "0mbit": "unlimited", "-1mbit": "negative", "1.1tbit": "out of range",
		"1,5mbit": "separator", "1 000 kbit": "separator", "1.000.000bit": "separator",
		"": "number", "fast": "number", "1e6bit": "unknown unit", "10mbps/s": "twice", "1MB/0s": "above zero", "1MB/10": "needs a time", "1MB/": "needs a time",
	})
}

func TestParsePacketRate(t *testing.T) {
	checkUnits(t, parsePacketRate,
		map[string]shaper.PacketRate{"500/s": 500, "500 packets/s": 500, "500pps": 500, "20/10s": 2, "60/m": 1, "unlimited": 0},
		map[string]string{"500": `"500/s"`, "5mbit/s": "not a count", "0/s": "unlimited", "-5/s": "negative", "2000000000/s": "out of range"})
}

func TestParseSize(t *testing.T) {
	checkUnits(t, parseSize,
		map[string]int64{"64KiB": 65536, "64kB": 64_000, "64kb": 64_000, "1.5 MB": 1_500_000, "1500B": 1500, "1500 bytes": 1500, "1gib": 1 << 30, "0": 0},
		map[string]string{"1500": `"1500B"`, "64k": `"64kB"`, "-1B": "negative", "64kbit": "not a size", "1Mb": "spells bits", "1MB/s": "not a size", "0.1B": "out of range", "9999TiB": "out of range"})
}

func TestParseDuration(t *testing.T) {
	const ms = time.Millisecond
	checkUnits(t, ParseDuration,
		map[string]time.Duration{
			"250ms": 250 * ms, "250 MS": 250 * ms, "1.5s": 1500 * ms, "2m": 2 * time.Minute, "2 min": 2 * time.Minute, "1m 30s": 90 * time.Second, "0": 0,
			"30d": 30 * day, "1 day": day, "0.1d": day / 10, "2 days 12h": 60 * time.Hour,
		},
		map[string]string{"250": `"250ms" or "250s"`, "-1s": "negative", "1w": "not a time", "99999d": "not a time", "0.1ns": "not a time", "1 0s": "separator", "9999999h": "not a time"})
}

func TestParseAmount(t *testing.T) {
	checkUnits(t, parseQueueLimit,
		map[string]shaper.Amount{"0": shaper.Bytes(0), "15kB": shaper.Bytes(15_000), "50ms": shaper.Time(50 * time.Millisecond), "100 packets": shaper.Packets(100)},
		map[string]string{"100": "no unit", "2M": "a size or a time", "100Kb": "spells bits", "1.5 packets": "is not", "1mbit": "is not"})
	checkUnits(t, parseSizeOrTime, nil, map[string]string{"100 packets": "is not"})
}

// fuzzUnit checks that each accepted value is in range, and means the same when it
// is written in the base unit.
func fuzzUnit[T ~int64 | ~float64](f *testing.F, parse func(string) (T, error), most T, base string, seeds ...string) {
	f.Helper()
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := parse(text)
		if err != nil || value == 0 {
			return
		}
		again, err := parse(strconv.FormatFloat(float64(value), 'f', -1, 64) + base)
		if value < 0 || value > most || err != nil || math.Abs(float64(again)/float64(value)-1) > 1e-9 {
			t.Errorf("%q gives %v, which gives %v and %v", text, value, again, err)
		}
	})
}

func FuzzParseRate(f *testing.F) {
	fuzzUnit(f, parseRate, maxRate, "B/s", "10mbit", "1.5 MB/s", "1500B/10ms", "512KiB/s")
}

func FuzzParsePacketRate(f *testing.F) {
	fuzzUnit(f, parsePacketRate, maxPacketRate, "/s", "500/s", "20 packets/10ms", "1pps")
}

func FuzzParseSize(f *testing.F) { fuzzUnit(f, parseSize, maxSize, "B", "64KiB", "1.5 MB", "0") }

func FuzzParseDuration(f *testing.F) {
	fuzzUnit(f, ParseDuration, Never, "ns", "250ms", "1.5 s", "1h 2min")
}

func FuzzParseAmount(f *testing.F) {
	for _, seed := range []string{"64KiB", "50ms", "100 packets"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := parseAmount(text, true); err == nil && (a.N < 0 || a.Unit == shaper.DefaultUnit) {
			t.Errorf("%q gives %+v", text, a)
		}
	})
}
