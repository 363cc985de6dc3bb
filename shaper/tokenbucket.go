package shaper

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// maxLateness is the longest timer delay that any bucket makes up for.
const maxLateness = 100 * time.Millisecond

// A tokenBucket is a token bucket that makes up for late timers, but not for idle time.
//
// A plain token bucket discards the tokens that accumulate while a timer is late. With a
// burst of 5 ms and a timer every 5 ms, it passes only about 95% of its rate. So the
// limiter here has a capacity larger than the burst, and is trimmed to the burst whenever
// the extra tokens did not accumulate while data was waiting.
//
// The times passed to a tokenBucket must never decrease, since that would create tokens.
type tokenBucket struct {
	limiter  rate.Limiter
	rate     float64 // in tokens per second
	burst    int
	capacity int // the burst of the limiter
	// If trace is set, it determines when tokens arrive, and rate is only its mean.
	trace *playback

	latenessLimit  time.Duration // the longest timer delay that this bucket makes up for
	latenessTokens int           // latenessLimit converted to tokens

	lastSurplus time.Time // when the bucket last discarded tokens
	waiting     bool      // whether data is waiting for tokens
	// busyUntil is when the data released after the last wait will have been sent at the
	// bucket's rate. Until then the streams are writing, and the bucket is not idle.
	busyUntil time.Time
}

// set changes the rate and the burst. A new bucket starts with its burst. An existing
// bucket keeps its debt, or its tokens up to the greater of burst and keep.
func (b *tokenBucket) set(now time.Time, perSecond float64, burst, keep int) {
	isNew := b.rate == 0
	b.rate, b.burst = perSecond, burst
	b.latenessTokens = tokensIn(b.latenessLimit, perSecond) + 1
	limit := rate.Limit(perSecond)
	if b.trace != nil {
		b.latenessTokens = max(b.latenessTokens, b.trace.peak) + maxDatagram
		limit = rate.Limit(time.Second) // This is one token per nanosecond. See limiterTime.
	}
	b.capacity = burst + b.latenessTokens + tokensIn(2*maxRound, perSecond)
	b.limiter.SetLimitAt(b.limiterTime(now), limit)
	b.trim(now, max(burst, keep))
	if isNew {
		b.charge(now, -burst)
	}
}

// available returns the number of tokens, which is negative for a debt. If the bucket is
// not busy, available first discards the tokens beyond the greater of the burst and keep.
func (b *tokenBucket) available(now time.Time, keep int) float64 {
	// Without epsilon, a rounding error could leave data waiting for a billionth of a token.
	const epsilon = 1e-6

	keep = max(keep, b.burst)
	tokens := b.untrimmed(now)
	if tokens > float64(keep) && !b.busy(now) {
		b.trim(now, keep)
		tokens, b.lastSurplus = float64(keep), now
	}
	return tokens + epsilon
}

// busy reports whether data is waiting for the bucket, or is still being written.
func (b *tokenBucket) busy(now time.Time) bool { return b.waiting || now.Before(b.busyUntil) }

// limiterTime converts now to the limiter's time. With a trace, the limiter's time is
// virtual: it advances by one nanosecond for each byte that the trace allows.
func (b *tokenBucket) limiterTime(now time.Time) time.Time {
	if b.trace == nil {
		return now
	}
	return time.Unix(0, b.trace.bytesBy(now))
}

// untrimmed returns the number of tokens in the limiter, and discards none.
func (b *tokenBucket) untrimmed(now time.Time) float64 {
	return b.limiter.TokensAt(b.limiterTime(now))
}

// trim discards the tokens beyond keep, by lowering the limiter's burst and restoring it.
func (b *tokenBucket) trim(now time.Time, keep int) {
	now = b.limiterTime(now)
	b.limiter.SetBurstAt(now, keep)
	b.limiter.SetBurstAt(now, b.capacity)
}

// charge takes n tokens, and goes into debt if there are too few. A negative n is a refund.
func (b *tokenBucket) charge(now time.Time, n int) {
	now = b.limiterTime(now)
	for ; n > b.capacity; n -= b.capacity { // The limiter ignores a reservation above its burst.
		b.limiter.ReserveN(now, b.capacity)
	}
	b.limiter.ReserveN(now, n)
}

// beginWait records that data is waiting, and returns the time until there are n tokens.
func (b *tokenBucket) beginWait(now time.Time, n int) time.Duration {
	b.waiting = true
	missing := float64(n) - b.untrimmed(now)
	if b.trace != nil {
		return b.trace.timeFor(now, int64(math.Round(missing)))
	}
	return b.timeFor(missing)
}

// endWait ends a wait for n tokens, just before the waiting data is served. The bucket
// keeps the extra tokens from a late timer, up to latenessTokens.
func (b *tokenBucket) endWait(now time.Time, n int) {
	b.trim(now, max(b.burst, n)+b.latenessTokens)
	b.waiting = false
	b.busyUntil = now.Add(min(b.timeFor(b.untrimmed(now)), maxLateness))
}

// allowLateness lets a bucket that was not itself throttled make up for a late timer. The
// bucket keeps the tokens of that delay in addition to the greater of its burst and keep.
func (b *tokenBucket) allowLateness(now time.Time, keep int, lateness time.Duration) {
	lateness = min(lateness, b.latenessLimit)
	b.available(now, max(keep, b.burst)+tokensIn(lateness, b.rate))
	if until := now.Add(lateness); until.After(b.busyUntil) {
		b.busyUntil = until
	}
}

// timeFor returns how long the given number of tokens takes to accumulate at the mean rate.
func (b *tokenBucket) timeFor(tokens float64) time.Duration {
	// This cap prevents overflow. A wait that ends too early is simply begun again.
	const longest = 24 * time.Hour
	nanoseconds := tokens / b.rate * float64(time.Second)
	return time.Duration(math.Ceil(max(0, min(nanoseconds, float64(longest)))))
}
