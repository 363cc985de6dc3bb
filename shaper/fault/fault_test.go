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

func fates(s Settings, seed uint64) []Fate {
	dice, all := NewDice(seed), make([]Fate, draws)
	for i := range all {
		all[i] = dice.Datagram(&s, 100)
	}
	return all
}

func share(all []Fate, is func(Fate) bool) float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(all), func(f Fate) bool { return !is(f) }))) / draws
}

func lost(f Fate) bool { return f.Lost }

func TestEachFaultComesAtItsShare(t *testing.T) {
	all := fates(Settings{Loss: 1 * Percent, Duplicate: 5 * Percent, Reorder: 20 * Percent, Corrupt: 100 * Percent}, 1)
	for want, is := range map[float64]func(Fate) bool{
		0.01: lost,
		0.05: func(f Fate) bool { return f.Duplicated },
		0.20: func(f Fate) bool { return f.Reordered && f.Delay == DefaultReorderDelay },
		1.00: func(f Fate) bool { return f.Corrupted && f.Bit >= 0 && f.Bit < 800 },
	} {
		if got := share(all, is); math.Abs(got-want) > 4*math.Sqrt(want*(1-want)/draws) {
			t.Errorf("a share of %g, want %g", got, want)
		}
	}
}

func TestLossComesInRunsOfTheMeanLength(t *testing.T) {
	for burst, want := range map[float64]float64{0: 1 / 0.95, 1: 1, 2.5: 2.5, 10: 10} {
		all, runs := fates(Settings{Loss: 5 * Percent, LossBurst: burst}, 2), 0.0
		for i := range all {
			if all[i].Lost && (i == 0 || !all[i-1].Lost) {
				runs++
			}
		}
		if got := share(all, lost); math.Abs(got/0.05-1) > 0.1 || math.Abs(got*draws/runs/want-1) > 0.1 {
			t.Errorf("with a burst of %g, %g is lost in runs of %g", burst, got, got*draws/runs)
		}
	}
}

func TestJitterIsUniformAndAtMostTheDelay(t *testing.T) {
	all := fates(Settings{Delay: 10 * time.Millisecond, Jitter: time.Second}, 3)
	for millis := range time.Duration(20) {
		if got := share(all, func(f Fate) bool { return f.Delay/time.Millisecond == millis }); math.Abs(got-0.05) > 0.003 {
			t.Errorf("a share of %g takes %d ms", got, millis)
		}
	}
}

func TestTheSeedAloneDecides(t *testing.T) {
	loss, more := Settings{Loss: 10 * Percent}, Settings{Loss: 10 * Percent, Duplicate: 50 * Percent, Delay: 2, Jitter: 1}
	same := func(a, b Fate) bool { return a.Lost == b.Lost }
	if !slices.EqualFunc(fates(loss, 4), fates(more, 4), same) || slices.EqualFunc(fates(loss, 4), fates(loss, 5), same) {
		t.Error("other faults moved the losses, or another seed did not")
	}
	if got := share(fates(Settings{LossBurst: 5, ReorderDelay: time.Second}, 4), func(f Fate) bool { return f != Fate{} }); got > 0 {
		t.Errorf("faults at 0%% touched a share of %g", got)
	}
}

func TestAStreamLosesTheSameSegmentsHoweverItIsRead(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		const length = 300 * SegmentSize
		s, seed := Settings{Loss: 20 * Percent}, rapid.Uint64().Draw(t, "seed")
		var want, got []int64
		for dice, offset := NewDice(seed), int64(0); offset < length; offset += SegmentSize {
			if dice.lose(&s) {
				want = append(want, offset)
			}
		}
		for dice, offset := NewDice(seed), int64(0); offset < length; {
			n, lost := dice.Piece(&s, offset, min(rapid.IntRange(1, 20_000).Draw(t, "read"), int(length-offset)))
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
