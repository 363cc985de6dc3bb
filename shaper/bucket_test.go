package shaper

import (
	"math"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// The bucket leans on these, and the library documents none of them.
func TestLimiterBehavesAsAssumed(t *testing.T) {
	now := time.Unix(1, 0)
	l := rate.NewLimiter(1, 100)
	for _, step := range []struct {
		what          string
		reserve, want int
	}{
		{"above the burst charges nothing", 101, 100},
		{"within it charges", 80, 20},
		{"beyond the tokens makes a debt", 80, -60},
		{"a negative one refunds", -90, 30},
	} {
		l.ReserveN(now, step.reserve)
		if l.TokensAt(now) != float64(step.want) {
			t.Errorf("a reservation %s: %g tokens, want %d", step.what, l.TokensAt(now), step.want)
		}
	}
}

func TestBucket(t *testing.T) {
	var b bucket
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
		{"goes into debt beyond its room", 60_000, func(now time.Time) { b.charge(now, 1005) }, -1000},
		{"pays that off", 61_000, func(now time.Time) { b.await(now, 5) }, 0},
		{"repays a late timer", 61_030, func(now time.Time) { b.resume(now, 5) }, 30},
		{"holds that while the waiter writes", 61_035, func(time.Time) {}, 35},
		{"spills it once the waiter is gone", 61_061, func(time.Time) {}, 5},
		{"is awaited again", 61_061, func(now time.Time) { b.await(now, 10) }, 5},
		{"repays 100 ms at most", 69_000, func(now time.Time) { b.resume(now, 10) }, 111},
		{"is emptied", 69_000, func(now time.Time) { b.charge(now, 111) }, 0},
		{"is not refilled by a change", 69_000, func(now time.Time) { b.set(now, 2000, 50, 0) }, 0},
		{"follows the new rate", 69_010, func(time.Time) {}, 20},
	} {
		step.do(at(step.millis))
		if got := b.level(at(step.millis), 0); math.Abs(got-step.want) > 0.001 {
			t.Fatalf("it %s: %g tokens, want %g", step.what, got, step.want)
		}
	}
}
