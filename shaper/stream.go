package shaper

import (
	"errors"
	"net"
	"time"

	"github.com/weir/weir/queue"
)

// ErrOverrun ends a stream that overran its queue under [Reset].
var ErrOverrun = errors.New("shaper: the stream overran its queue")

// A Waker is told that a [Stream] has an answer to its claim, or that an [Alarm]
// has rung. Wake runs with no lock held, perhaps on the alarm's goroutine. It may call
// the stream and do a bounded piece of work, but must not wait: other flows are next.
type Waker interface{ Wake() }

// A Stream meters one direction of a connection. It never holds the bytes: its
// user claims those that are ready, and sends as many as are granted.
type Stream struct {
	leaf
	waker   Waker
	granted int // paid for, and not yet collected
	overran bool
}

// OpenStream returns a stream of the given client, under class or, if that is
// nil, the shaper's settings. The caller must close it.
func (s *Shaper) OpenStream(client Client, class *Class, waker Waker) *Stream {
	stream := &Stream{waker: waker}
	s.open(&stream.leaf, stream, queue.Streams, client, class)
	return stream
}

// Claim asks to send ready bytes, which must be more than zero, and returns how
// many of them are paid for. If that is none, the claim waits in the queue, and
// the waker is told when to call again. A new claim replaces one that waits.
//
// The error is [ErrOverrun] or [net.ErrClosed], and is final.
func (s *Stream) Claim(ready int) (int, error) {
	now := s.sched.lock()
	defer s.sched.unlock(now)

	if s.closed() {
		return 0, net.ErrClosed
	}
	if s.granted == 0 && !s.overran {
		s.recognize(now)
		s.ask(now, ready)
		s.sched.told(s)
	}
	if s.overran {
		return 0, ErrOverrun
	}
	paid := min(s.granted, ready)
	s.refund(now, s.granted-paid)
	s.granted = 0
	return paid, nil
}

func (s *Stream) ask(now time.Time, ready int) {
	if s.queue.Len() == 0 {
		if paid, ok := s.pass(now, ready); ok {
			s.granted = paid
			return
		}
		s.countClaim(+1)
	} else {
		// Asking for more must not cost a claim its place, unless it can overrun.
		if waiting := s.queue.Oldest(); ready >= waiting.size && s.load(ready) == s.queue.Load() {
			waiting.size = ready
			return
		}
		s.queue.Pop()
	}
	s.enqueue(now, item{size: ready}, s.load(ready))
}

// Overdraw pays for n bytes at once, ahead of all that waits, if every bucket can lend
// them. A bucket lends 1500 bytes at most. A claim that waits keeps its place.
func (s *Stream) Overdraw(n int) bool {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	if s.closed() || s.paused {
		return false
	}
	for g := range s.gates() {
		if !g.lends(n, g.tokens(now)) {
			return false
		}
	}
	s.charge(now, n)
	return true
}

// Refund gives back the tokens for n granted bytes that could not be sent.
func (s *Stream) Refund(n int) {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	s.refund(now, n)
}

// Withdraw takes back a claim that waits, and any grant not yet collected.
func (s *Stream) Withdraw() {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	s.cancel(now)
}

// Policed reports whether the stream can overrun its queue. Only what is
// claimed counts, so its user should then claim all that the sender has sent.
func (s *Stream) Policed() bool { return s.policed.Load() }

// Close withdraws the stream for good. It may be called more than once.
func (s *Stream) Close() {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	if !s.closed() {
		s.cancel(now)
		s.detach(now)
	}
}

func (s *Stream) cancel(now time.Time) {
	s.withdraw()
	s.refund(now, s.granted)
	s.granted = 0
}

func (s *Stream) refund(now time.Time, n int) {
	if n > 0 && !s.closed() {
		s.charge(now, -n)
	}
}

func (s *Stream) withdraw() {
	if s.queue.Len() > 0 {
		s.queue.Pop()
		s.countClaim(-1)
		s.left()
	}
}

// countClaim adds the stream to those that wait, or with -1 takes it off.
func (s *Stream) countClaim(sign int) {
	before := min(1, s.shaper.claims)
	s.shaper.claims += sign
	s.sched.claims += sign
	s.sched.claimants += min(1, s.shaper.claims) - before
}

// load returns the room that a claim takes. Unless it is policed that is none,
// since the bytes are the sender's to hold.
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
	// The rest goes to the back, for more turns while the tokens last.
	if rest := s.queue.Pop().Item.size - n; rest > 0 {
		s.push(item{size: rest, again: true}, s.load(rest))
	} else {
		s.countClaim(-1)
	}
}

func (s *Stream) shed() {
	claim := s.queue.Pop().Item
	if !s.Policed() { // it was when it claimed
		s.push(claim, queue.Load{})
		return
	}
	s.countClaim(-1)
	s.overran = true
	s.shaper.stats.Overruns++
	s.sched.news = append(s.sched.news, s)
}

func (s *Stream) deliver() { s.waker.Wake() }
