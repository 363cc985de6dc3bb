package admit

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/queue"
)

// A meter is one client's state under an algorithm. Its times count from when the
// limiter was made, and never go back.
type meter interface {
	admit(s *Settings, now time.Duration) (wait time.Duration, ok bool)
	// idle reports whether a new meter would decide the same from now on.
	idle(s *Settings, now time.Duration) bool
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

// origin has a monotonic reading, which makes the limiter's sums of times cheap.
var origin = time.Now()

func (b tokenBucket) admit(_ *Settings, now time.Duration) (time.Duration, bool) {
	return 0, b.AllowN(origin.Add(now), 1)
}

func (b tokenBucket) idle(s *Settings, now time.Duration) bool {
	return b.TokensAt(origin.Add(now)) >= float64(s.Burst)
}

// A leakyBucket need not list those who wait: they leave one gap apart, so the
// time of the next free turn says how many they are.
type leakyBucket struct{ free time.Duration }

func (b *leakyBucket) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	gap := (s.Per-1)/time.Duration(s.Count) + 1
	wait := max(0, b.free-now)
	if waiting := (wait - 1) / gap; waiting >= time.Duration(s.Burst) {
		return 0, false
	}
	b.free = now + wait + gap
	return wait, true
}

func (b *leakyBucket) idle(_ *Settings, now time.Duration) bool { return b.free <= now }

type fixedWindow struct {
	end   time.Duration
	count int
}

func (w *fixedWindow) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	if now >= w.end {
		*w = fixedWindow{end: now - now%s.Per + s.Per}
	}
	if w.count == s.Count {
		return 0, false
	}
	w.count++
	return 0, true
}

func (w *fixedWindow) idle(_ *Settings, now time.Duration) bool { return now >= w.end }

type slidingLog struct{ admitted queue.FIFO[time.Duration] }

func (l *slidingLog) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	if l.admitted.Len() > 0 && now-*l.admitted.Oldest() >= s.Per {
		l.admitted.PopOldest() // one is enough to make room, and keeps the time constant
	}
	if l.admitted.Len() == s.Count {
		return 0, false
	}
	l.admitted.Push(now)
	return 0, true
}

func (l *slidingLog) idle(s *Settings, now time.Duration) bool {
	return l.admitted.Len() == 0 || now-*l.admitted.Newest() >= s.Per
}

type slidingCounter struct {
	fixedWindow
	earlier int // the count of the window before
}

func (c *slidingCounter) admit(s *Settings, now time.Duration) (time.Duration, bool) {
	if now >= c.end {
		c.earlier = c.count
		if c.idle(s, now) {
			c.earlier = 0
		}
		c.fixedWindow = fixedWindow{end: now - now%s.Per + s.Per}
	}
	// The span of Per that ends now still covers this much of the earlier window.
	covered := float64(c.end - now)
	if float64(c.earlier)*covered >= float64(s.Count-c.count)*float64(s.Per) {
		return 0, false
	}
	c.count++
	return 0, true
}

func (c *slidingCounter) idle(s *Settings, now time.Duration) bool { return now-c.end >= s.Per }
