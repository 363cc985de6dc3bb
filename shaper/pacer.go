package shaper

import (
	"os"
	"sync"
	"time"
)

// A pacer makes a [Stream] block until bytes are granted or a deadline passes. Only one
// goroutine at a time may call take. The other methods are safe for concurrent use.
type pacer struct {
	stream *Stream
	wake   chan struct{}

	mu       sync.Mutex // mu guards deadline. No other lock is taken while mu is held.
	deadline time.Time
}

func newPacer(s *Shaper, client Client) *pacer {
	p := &pacer{wake: make(chan struct{}, 1)}
	p.stream = s.OpenStream(client, nil, p)
	return p
}

// Wake makes a blocked take check the stream and the deadline again.
func (p *pacer) Wake() { signal(p.wake) }

// signal sends on a channel that has a buffer of one, unless a value is already pending.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// take blocks until between one and size bytes are granted, and returns how many.
func (p *pacer) take(size int) (int, error) {
	for {
		p.mu.Lock()
		deadline := p.deadline
		p.mu.Unlock()
		if !deadline.IsZero() && time.Until(deadline) <= 0 {
			p.stream.Withdraw()
			return 0, os.ErrDeadlineExceeded
		}
		if n, err := p.stream.Claim(size); n > 0 || err != nil {
			return n, err
		}
		var expired <-chan time.Time
		if !deadline.IsZero() {
			expired = time.After(time.Until(deadline))
		}
		select {
		case <-p.wake:
		case <-expired:
		}
	}
}

func (p *pacer) setDeadline(t time.Time) {
	p.mu.Lock()
	p.deadline = t
	p.mu.Unlock()
	p.Wake()
}

func (p *pacer) close() {
	p.stream.Close()
	p.Wake()
}
