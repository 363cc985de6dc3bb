package shaper

import (
	"net/netip"
	"os"
	"sync"
	"time"
)

// A pacer turns a [Stream] into calls that block, up to a deadline. One
// goroutine at a time may call take; the other methods are for any.
type pacer struct {
	stream *Stream
	wake   chan struct{}

	mu       sync.Mutex
	deadline time.Time
}

func newPacer(s *Shaper, client netip.Prefix) *pacer {
	p := &pacer{wake: make(chan struct{}, 1)}
	p.stream = s.OpenStream(Client{Prefix: client}, nil, p)
	return p
}

// Wake makes take look again.
func (p *pacer) Wake() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// take waits until some of ready bytes are paid for, and returns how many.
func (p *pacer) take(ready int) (int, error) {
	for {
		p.mu.Lock()
		deadline := p.deadline
		p.mu.Unlock()
		if !deadline.IsZero() && time.Until(deadline) <= 0 {
			p.stream.Withdraw()
			return 0, os.ErrDeadlineExceeded
		}
		if n, err := p.stream.Claim(ready); n > 0 || err != nil {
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
