package fault

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
)

const draws = 200_000

func verdicts(s Settings, seed uint64) []verdict {
	random, all := newRNG(seed), make([]verdict, draws)
	for i := range all {
		all[i] = random.verdict(&s, 100)
	}
	return all
}

func fraction(all []verdict, is func(verdict) bool) float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(all), func(v verdict) bool { return !is(v) }))) / draws
}

func lost(v verdict) bool { return v.lost }

func TestEachFaultComesAtItsProbability(t *testing.T) {
	all := verdicts(Settings{Loss: 1 * Percent, Duplicate: 5 * Percent, Reorder: 20 * Percent, Corrupt: 100 * Percent}, 1)
	for want, is := range map[float64]func(verdict) bool{
		0.01: lost,
		0.05: func(v verdict) bool { return v.duplicated },
		0.20: func(v verdict) bool { return v.reordered && v.delay == DefaultReorderDelay },
		1.00: func(v verdict) bool { return v.corrupted && v.bit >= 0 && v.bit < 800 },
	} {
		if got := fraction(all, is); math.Abs(got-want) > 4*math.Sqrt(want*(1-want)/draws) {
			t.Errorf("a fraction of %g, want %g", got, want)
		}
	}
}

func TestLossComesInRunsOfTheMeanLength(t *testing.T) {
	for burst, want := range map[float64]float64{0: 1 / 0.95, 1: 1, 2.5: 2.5, 10: 10} {
		all, runs := verdicts(Settings{Loss: 5 * Percent, LossBurst: burst}, 2), 0.0
		for i := range all {
			if all[i].lost && (i == 0 || !all[i-1].lost) {
				runs++
			}
		}
		if got := fraction(all, lost); math.Abs(got/0.05-1) > 0.1 || math.Abs(got*draws/runs/want-1) > 0.1 {
			t.Errorf("with a burst of %g, %g is lost in runs of %g", burst, got, got*draws/runs)
		}
	}
}

func TestJitterIsUniformAndAtMostTheDelay(t *testing.T) {
	all := verdicts(Settings{Delay: 10 * time.Millisecond, Jitter: time.Second}, 3)
	for millis := range time.Duration(20) {
		if got := fraction(all, func(v verdict) bool { return v.delay/time.Millisecond == millis }); math.Abs(got-0.05) > 0.003 {
			t.Errorf("a fraction of %g takes %d ms", got, millis)
		}
	}
}

func TestTheSeedAloneDecides(t *testing.T) {
	loss, more := Settings{Loss: 10 * Percent}, Settings{Loss: 10 * Percent, Duplicate: 50 * Percent, Delay: 2, Jitter: 1}
	same := func(a, b verdict) bool { return a.lost == b.lost }
	if !slices.EqualFunc(verdicts(loss, 4), verdicts(more, 4), same) || slices.EqualFunc(verdicts(loss, 4), verdicts(loss, 5), same) {
		t.Error("other faults moved the losses, or another seed did not")
	}
	if got := fraction(verdicts(Settings{LossBurst: 5, ReorderDelay: time.Second}, 4), func(v verdict) bool { return v != verdict{} }); got > 0 {
		t.Errorf("faults at 0%% touched a fraction of %g", got)
	}
}

func TestAStreamLosesTheSameSegmentsHoweverItIsRead(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		const length = 300 * SegmentSize
		s, seed := Settings{Loss: 20 * Percent}, rapid.Uint64().Draw(t, "seed")
		var want, got []int64
		for random, offset := newRNG(seed), int64(0); offset < length; offset += SegmentSize {
			if random.lose(&s) {
				want = append(want, offset)
			}
		}
		for random, offset := newRNG(seed), int64(0); offset < length; {
			n, lost := random.nextRun(&s, offset, min(rapid.IntRange(1, 20_000).Draw(t, "read"), int(length-offset)))
			if lost {
				got = append(got, offset)
			}
			offset += int64(rapid.IntRange(1, n).Draw(t, "taken"))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("lost %v, want %v", got, want)
		}
	})
}

func TestStreamRate(t *testing.T) {
	for roundTrip, want := range map[time.Duration]float64{100 * time.Millisecond: 178_120, 0: 1_781_200} {
		if got := (&Settings{Loss: Percent, RoundTrip: roundTrip}).StreamRate(); math.Abs(float64(got)-want) > 1 {
			t.Errorf("over %v: %g, want %g", roundTrip, got, want)
		}
	}
}
