package shaper

import (
	"errors"
	"net"
	"time"

	"github.com/weir/weir/queue"
)

// ErrOverrun is the error of a stream that overran its queue under [Reset].
var ErrOverrun = errors.New("shaper: the stream overran its queue")

// A Waker is notified when a [Stream] should repeat its Claim, or when an [Alarm] fires.
// Wake is called with no lock held, possibly on the alarm's goroutine. Wake may call the
// stream's methods and do a bounded amount of work. It must not block, because other
// flows are notified after it.
type Waker interface{ Wake() }

// A Stream shapes one direction of a connection. It never holds the data: its user
// claims the bytes that are ready to send, and sends as many as the stream grants.
type Stream struct {
	leaf
	waker   Waker
	granted int // bytes that have been charged, but not yet returned by Claim
	overran bool
}

// OpenStream returns a new stream of the given client. A nil class means the shaper's own
// settings. The caller must close the stream.
func (s *Shaper) OpenStream(client Client, class *Class, waker Waker) *Stream {
	stream := &Stream{waker: waker}
	stream.open(s, stream, queue.Streams, client, class)
	return stream
}

// Claim asks to send size bytes, and returns how many may be sent now. size must be above
// zero. If Claim returns zero, the claim waits in the queue, and the stream's [Waker] is
// notified when Claim should be called again. A new claim replaces a waiting claim.
//
// An error is either [ErrOverrun] or [net.ErrClosed], and is permanent.
func (s *Stream) Claim(size int) (int, error) {
	now := s.sched.lock()
	defer s.sched.unlock(now)

	if s.closed() {
		return 0, net.ErrClosed
	}
	if s.granted == 0 && !s.overran {
		s.leaveOverflowIfDue(now)
		s.submitClaim(now, size)
		s.sched.skipNotify(s)
	}
	if s.overran {
		return 0, ErrOverrun
	}
	n := min(s.granted, size)
	s.refund(now, s.granted-n)
	s.granted = 0
	return n, nil
}

// submitClaim grants a claim on the fast path, or queues the claim.
func (s *Stream) submitClaim(now time.Time, size int) {
	if s.queue.Len() == 0 {
		if granted, ok := s.tryPass(now, size); ok {
			s.granted = granted
			return
		}
		s.countClaim(+1)
	} else {
		// A claim that grows keeps its place in the queue. The exception is a policed claim,
		// whose load changes, so that the queue's bound must be checked again.
		if waiting := s.queue.Oldest(); size >= waiting.size && s.load(size) == s.queue.Load() {
			waiting.size = size
			return
		}
		s.queue.Pop()
	}
	s.enqueue(now, item{size: size}, s.load(size))
}

// Overdraw tries to charge for n bytes at once, ahead of all waiting data, and reports
// whether the bytes may be sent. It fails if any bucket would be more than 1500 bytes in
// debt. A waiting claim keeps its place in the queue.
func (s *Stream) Overdraw(n int) bool {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	if s.closed() || s.paused() {
		return false
	}
	for b := range s.pathBuckets() {
		if !b.canOverdraw(n, b.tokens(now)) {
			return false
		}
	}
	s.charge(now, n)
	return true
}

// Refund returns the tokens for n granted bytes that could not be sent.
func (s *Stream) Refund(n int) {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	s.refund(now, n)
}

// Withdraw cancels a waiting claim, and refunds any grant that Claim has not yet returned.
func (s *Stream) Withdraw() {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	s.withdraw(now)
}

// Policed reports whether the stream can fail with [ErrOverrun]. Only claimed bytes count
// against the queue, so the user of a policed stream should claim every byte received.
func (s *Stream) Policed() bool { return s.policed.Load() }

// Close withdraws any claim and removes the stream from its shaper. It may be called more
// than once.
func (s *Stream) Close() {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	if !s.closed() {
		s.withdraw(now)
		s.close(now)
	}
}

func (s *Stream) withdraw(now time.Time) {
	s.removeClaim()
	s.refund(now, s.granted)
	s.granted = 0
}

func (s *Stream) refund(now time.Time, n int) {
	if n > 0 && !s.closed() {
		s.charge(now, -n)
	}
}

// removeClaim takes the stream's claim, if there is one, out of the queue.
func (s *Stream) removeClaim() {
	if s.queue.Len() > 0 {
		s.queue.Pop()
		s.countClaim(-1)
		s.afterRemoval()
	}
}

// countClaim adds delta, which is +1 or -1, to the counts of waiting streams.
func (s *Stream) countClaim(delta int) {
	before := min(1, s.shaper.claims)
	s.shaper.claims += delta
	s.sched.claims += delta
	s.sched.claimingShapers += min(1, s.shaper.claims) - before
}

// load returns the queue space that a claim takes. Only a policed claim takes any, because
// the bytes of other claims wait at the sender.
func (s *Stream) load(size int) queue.Load {
	if !s.Policed() {
		return queue.Load{}
	}
	return queue.Load{Bytes: size}
}

func (s *Stream) grant(n int) {
	if s.granted == 0 {
		s.sched.granted = append(s.sched.granted, s)
	}
	s.granted += n
	// The rest of the claim is queued again, so that the current serveTree can grant more
	// while the tokens last.
	if rest := s.queue.Pop().size - n; rest > 0 {
		s.push(item{size: rest, remainder: true}, s.load(rest))
	} else {
		s.countClaim(-1)
	}
}

func (s *Stream) overflowed(claim item) {
	if !s.Policed() {
		// Policing was turned off after the claim was queued, so the claim only loses its load.
		s.push(claim, queue.Load{})
		return
	}
	s.countClaim(-1)
	s.afterRemoval()
	s.overran = true
	s.shaper.counters.stats.Overruns++
	s.sched.ready = append(s.sched.ready, s)
}

func (s *Stream) notify() { s.waker.Wake() }
