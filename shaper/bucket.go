package shaper

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/time/rate"
)

// maxRepaid is the most lateness that any bucket makes up for.
const maxRepaid = 100 * time.Millisecond

// A bucket is a token bucket that repays lateness, but never idleness.
//
// Timers fire late, and a plain bucket spills what accrues meanwhile: one of
// 5 ms that is served every 5 ms passes about 95% of its rate. So the limiter
// has room to spare, and is trimmed to the burst whenever nobody was kept
// waiting for the extra.
//
// The instants given to a bucket must never go back, which would mint tokens.
type bucket struct {
	limiter rate.Limiter
	rate    float64 // tokens a second
	burst   int
	repays  time.Duration // the most lateness that it makes up for, if less than maxRepaid
	owed    int           // the same in tokens
	room    int           // the limiter's own burst
	// trace, if set, says when tokens come, and rate is just their mean.
	trace *playback

	spilled time.Time // when it last had tokens to spare
	awaited bool
	// busyUntil is when the tokens of the last wait have had their time on the
	// wire. Until then, those who waited are writing, and are not idle.
	busyUntil time.Time
}

// set changes the rate and the burst. A new bucket starts with its burst; any
// other keeps the tokens or the debt that it had, up to keep.
func (b *bucket) set(now time.Time, perSecond float64, burst, keep int) {
	fresh := b.rate == 0
	b.rate, b.burst = perSecond, burst
	b.owed = during(cmp.Or(b.repays, maxRepaid), perSecond) + 1
	limit := rate.Limit(perSecond)
	if b.trace != nil {
		b.owed, limit = max(b.owed, b.trace.peak)+MaxDatagram, rate.Limit(time.Second)
	}
	b.room = burst + b.owed + during(2*longestSlice, perSecond)
	b.limiter.SetLimitAt(b.instant(now), limit)
	b.trim(now, max(burst, keep))
	if fresh {
		b.charge(now, -burst)
	}
}

// level returns the tokens at hand, or a debt. Unless the bucket is busy, it
// first spills what is beyond both the burst and keep.
func (b *bucket) level(now time.Time, keep int) float64 {
	// Rounding must not leave a waiter a billionth of a token short.
	const rounding = 1e-6

	keep = max(keep, b.burst)
	tokens := b.tokensAt(now)
	if tokens > float64(keep) && !b.busy(now) {
		b.trim(now, keep)
		tokens, b.spilled = float64(keep), now
	}
	return tokens + rounding
}

func (b *bucket) busy(now time.Time) bool { return b.awaited || now.Before(b.busyUntil) }

// instant returns the limiter's time. Under a trace that is not the clock's: it
// moves on by a nanosecond for each byte that the trace lets through.
func (b *bucket) instant(now time.Time) time.Time {
	if b.trace == nil {
		return now
	}
	return time.Unix(0, b.trace.bytesBy(now))
}

func (b *bucket) tokensAt(now time.Time) float64 { return b.limiter.TokensAt(b.instant(now)) }

func (b *bucket) trim(now time.Time, keep int) {
	now = b.instant(now)
	b.limiter.SetBurstAt(now, keep)
	b.limiter.SetBurstAt(now, b.room)
}

// charge takes n tokens, on debt if need be. A negative n gives tokens back.
func (b *bucket) charge(now time.Time, n int) {
	now = b.instant(now)
	for ; n > b.room; n -= b.room { // the limiter ignores a larger reservation
		b.limiter.ReserveN(now, b.room)
	}
	b.limiter.ReserveN(now, n)
}

// await begins a wait, and returns how long it takes to have n tokens.
func (b *bucket) await(now time.Time, n int) time.Duration {
	b.awaited = true
	missing := float64(n) - b.tokensAt(now)
	if b.trace != nil {
		return b.trace.timeFor(now, int64(math.Round(missing)))
	}
	return b.timeFor(missing)
}

// resume ends a wait for n tokens, after which its waiters are served.
func (b *bucket) resume(now time.Time, n int) {
	b.trim(now, max(b.burst, n)+b.owed)
	b.awaited = false
	b.busyUntil = now.Add(min(b.timeFor(b.tokensAt(now)), maxRepaid))
}

// repay lets a bucket that was not awaited keep, beyond its burst or keep, what
// accrued while a timer was late.
func (b *bucket) repay(now time.Time, keep int, lateness time.Duration) {
	lateness = min(lateness, cmp.Or(b.repays, maxRepaid))
	b.level(now, max(keep, b.burst)+during(lateness, b.rate))
	if until := now.Add(lateness); until.After(b.busyUntil) {
		b.busyUntil = until
	}
}

// abandon ends a wait whose waiters have left.
func (b *bucket) abandon() { b.awaited = false }

func (b *bucket) timeFor(tokens float64) time.Duration {
	const longest = 24 * time.Hour // far from overflow; a waiter then asks again
	return time.Duration(math.Ceil(max(0, min(tokens/b.rate*float64(time.Second), float64(longest)))))
}
