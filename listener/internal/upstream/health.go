package upstream

import (
	"sync/atomic"
	"time"
)

const (
	// backoff is how long an upstream is skipped after it has failed.
	backoff = 5 * time.Second
	// warnInterval is the least time between two warnings about one upstream.
	warnInterval = time.Minute
)

var epoch = time.Now()

// now returns the time on the monotonic clock, in a form that fits an atomic.
func now() int64 { return int64(time.Since(epoch)) }

// status is the record of one upstream's failures.
type status struct {
	failures atomic.Int64
	tcp, udp health

	quietUntil atomic.Int64 // the earliest time for the next warning about it
	warned     atomic.Bool
}

// Failures returns the number of failed dials and refused UDP flows.
func (s *status) Failures() int64 { return s.failures.Load() }

// Failing reports whether the last dial failed, or a flow was refused just now.
func (s *status) Failing() bool { return !s.tcp.working() || s.udp.backingOff() }

// A health is a circuit breaker. Its value is the time until which the upstream is skipped, or zero
// while the upstream works.
type health struct{ atomic.Int64 }

func (h *health) working() bool    { return h.Load() == 0 }
func (h *health) backingOff() bool { return now() < h.Load() }

// try reports whether the upstream may be dialed. After the backoff the breaker is half-open: it lets
// one client through, and then waits for as long as that dial can take.
func (h *health) try(takes time.Duration) bool {
	until := h.Load()
	return until == 0 || now() >= until && h.CompareAndSwap(until, now()+int64(takes))
}

// failed starts the backoff. On a ring it also logs a warning, since no client will see an error.
func (p *Pool) failed(u *Upstream, h *health, err error) {
	u.failures.Add(1)
	h.Store(now() + int64(backoff))
	if quiet := u.quietUntil.Load(); len(p.all) > 1 && now() >= quiet && u.quietUntil.CompareAndSwap(quiet, now()+int64(warnInterval)) {
		u.warned.Store(true)
		p.log.Warn("an upstream has failed, and its clients move on", "upstream", u.Address, "error", err)
	}
}

func (p *Pool) recovered(u *Upstream) {
	if !u.tcp.working() && u.tcp.Swap(0) != 0 && u.warned.Swap(false) {
		p.log.Info("an upstream is back", "upstream", u.Address)
	}
}
