package shaper

import (
	"math"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// tokenBucket depends on these behaviours of rate.Limiter, which are not documented.
func TestLimiterBehavesAsAssumed(t *testing.T) {
	now := time.Unix(1, 0)
	l := rate.NewLimiter(1, 100)
	for _, step := range []struct {
		what          string
		reserve, want int
	}{
		{"above the burst charges nothing", 101, 100},
		{"within the burst charges", 80, 20},
		{"beyond the tokens makes a debt", 80, -60},
		{"of a negative number refunds", -90, 30},
	} {
		l.ReserveN(now, step.reserve)
		if l.TokensAt(now) != float64(step.want) {
			t.Errorf("a reservation %s: %g tokens, want %d", step.what, l.TokensAt(now), step.want)
		}
	}
}

func TestTokenBucket(t *testing.T) {
	b := tokenBucket{latenessLimit: maxLateness}
	at := func(millis int) time.Time { return time.Unix(1, 0).Add(time.Duration(millis) * ms) }
	b.set(at(0), 1000, 5, 0) // a token each millisecond

	for _, step := range []struct {
		what   string
		millis int
		do     func(time.Time)
		want   float64
	}{
		{"starts with its burst", 0, func(time.Time) {}, 5},
		{"saves no more while idle", 60_000, func(time.Time) {}, 5},
		{"goes into debt beyond its capacity", 60_000, func(now time.Time) { b.charge(now, 1005) }, -1000},
		{"pays off the debt", 61_000, func(now time.Time) { b.beginWait(now, 5) }, 0},
		{"makes up for a late timer", 61_030, func(now time.Time) { b.endWait(now, 5) }, 30},
		{"keeps the extra tokens while the stream writes", 61_035, func(time.Time) {}, 35},
		{"discards the extra tokens once idle", 61_061, func(time.Time) {}, 5},
		{"begins another wait", 61_061, func(now time.Time) { b.beginWait(now, 10) }, 5},
		{"makes up for 100 ms at most", 69_000, func(now time.Time) { b.endWait(now, 10) }, 111},
		{"is emptied", 69_000, func(now time.Time) { b.charge(now, 111) }, 0},
		{"is not refilled by a change", 69_000, func(now time.Time) { b.set(now, 2000, 50, 0) }, 0},
		{"follows the new rate", 69_010, func(time.Time) {}, 20},
	} {
		step.do(at(step.millis))
		if got := b.available(at(step.millis), 0); math.Abs(got-step.want) > 0.001 {
			t.Fatalf("the bucket %s: %g tokens, want %g", step.what, got, step.want)
		}
	}
}
