package admit

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/queue"
)

// A meter is one client's state under an [Algorithm]. The time passed to its methods is
// measured from the creation of the limiter, and never decreases.
type meter interface {
	admit(s *Settings, now time.Duration) (wait time.Duration, ok bool)
	// expired reports whether a new meter would make the same decisions from now on.
	expired(s *Settings, now time.Duration) bool
}

func newMeter(s *Settings) meter {
	switch s.Algorithm {
	case LeakyBucket:
		return new(leakyBucket)
	case FixedWindow:
		return new(fixedWindow)
	case SlidingLog:
		return new(slidingLog)
	case SlidingCounter:
		return new(slidingCounter)
	default:
		return tokenBucket{rate.NewLimiter(rate.Limit(float64(s.Count)/s.Per.Seconds()), s.Burst)}
	}
}

type tokenBucket struct{ *rate.Limiter }

// origin turns a meter's durations into the times that [rate.Limiter] needs. It has a
// monotonic clock reading, which makes arithmetic on those times cheap.
var origin = time.Now()

func (b tokenBucket) admit(_ *Settings, now time.Duration) (time.Duration, bool) {
	return 0, b.AllowN(origin.Add(now), 1)
}

func (b tokenBucket) expired(s *Settings, now time.Duration) bool {
	return b.TokensAt(origin.Add(now)) >= float64(s.Burst)
}

// A leakyBucket needs no list of the waiting requests. They start one interval apart, so
// their number follows from the time at which the next request could start.
type leakyBucket struct{ next time.Duration }

func (b *leakyBucket) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	interval := (s.Per-1)/time.Duration(s.Count) + 1 // Per ÷ Count, rounded up
	wait := max(0, b.next-now)
	if waiting := (wait - 1) / interval; waiting >= time.Duration(s.Burst) {
		return 0, false
	}
	b.next = now + wait + interval
	return wait, true
}

func (b *leakyBucket) expired(_ *Settings, now time.Duration) bool { return b.next <= now }

type fixedWindow struct {
	end   time.Duration
	count int
}

// windowAt returns an empty window that contains now.
func windowAt(s *Settings, now time.Duration) fixedWindow {
	return fixedWindow{end: now - now%s.Per + s.Per}
}

func (w *fixedWindow) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	if now >= w.end {
		*w = windowAt(s, now)
	}
	if w.count == s.Count {
		return 0, false
	}
	w.count++
	return 0, true
}

func (w *fixedWindow) expired(_ *Settings, now time.Duration) bool { return now >= w.end }

type slidingLog struct{ admitted queue.FIFO[time.Duration] }

func (l *slidingLog) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	if l.admitted.Len() > 0 && now-*l.admitted.Oldest() >= s.Per {
		l.admitted.PopOldest() // Removing a single old entry makes enough room, in constant time.
	}
	if l.admitted.Len() == s.Count {
		return 0, false
	}
	l.admitted.Push(now)
	return 0, true
}

func (l *slidingLog) expired(s *Settings, now time.Duration) bool {
	return l.admitted.Len() == 0 || now-*l.admitted.Newest() >= s.Per
}

type slidingCounter struct {
	fixedWindow
	previous int // the count of the previous window
}

func (c *slidingCounter) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	if now >= c.end {
		c.previous = c.count
		if c.expired(s, now) {
			c.previous = 0
		}
		c.fixedWindow = windowAt(s, now)
	}
	// The sliding window that ends now overlaps the previous fixed window by this long.
	overlap := float64(c.end - now)
	if float64(c.previous)*overlap >= float64(s.Count-c.count)*float64(s.Per) {
		return 0, false
	}
	c.count++
	return 0, true
}

func (c *slidingCounter) expired(s *Settings, now time.Duration) bool { return now-c.end >= s.Per }
