package relay

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/upstream"
	"github.com/weir/weir/shaper/fault"
)

// This file moves an open UDP flow to another address. A TCP connection ends when its server
// goes away, but a flow whose client keeps sending would otherwise go to the dead address for ever.

const (
	// A flow looks its upstream's name up again after sending for replyTimeout with no reply. A flow
	// that has never had a reply may be one-way, and waits for oneWayTimeout instead.
	replyTimeout  = 2 * time.Second
	oneWayTimeout = 10 * time.Second
	// replyGrace is how long the flow then still waits for a reply to its latest datagram. Earlier
	// datagrams, such as acknowledgements, may have expected no reply.
	replyGrace = time.Second
	// lookupInterval keeps a flow from cycling quickly through addresses that all refuse it.
	lookupInterval = 500 * time.Millisecond

	// These bound the datagrams that are kept for replay. They are enough for DNS queries.
	maxReplayCount = 4
	maxReplaySize  = 4096
)

// ICMPError handles an ICMP error. The flow moves to the next upstream of the ring if a healthy
// one exists, or else to wherever its upstream's name now points.
func (r upstreamReceiver) ICMPError(err error) {
	f := r.flow
	if sock.IsUnreachable(err) {
		if next := f.failOver(r.target.Upstream, err); next != nil {
			f.redial(r.socket, target{Upstream: next})
			return
		}
		f.mu.Lock()
		if f.socket == r.socket {
			f.lookUpAgain(true)
		}
		f.mu.Unlock()
	}
	f.env.Stats.Warn(fmt.Errorf("udp %s: %w", r.target.Address, err))
}

// failOver marks u as failed, and returns the healthy upstream to use instead, or nil.
// An error whose cause is on this host is not held against u.
func (f *Flow) failOver(u *upstream.Upstream, err error) *upstream.Upstream {
	if f.env.Closed.Err() != nil || sock.IsShortage(err) {
		return nil
	}
	pool := f.env.Config().Upstreams
	pool.FailedUDP(u, err)
	if next, healthy := pool.PickUDP(f.Slot.Key); healthy {
		return next
	}
	return nil
}

// leaveRemovedUpstream moves the flow if its upstream is no longer in the configuration.
func (f *Flow) leaveRemovedUpstream() {
	f.mu.Lock()
	socket, u := f.socket, f.target.Upstream
	f.mu.Unlock()
	if socket != nil && !f.env.Config().Upstreams.Has(u) {
		f.redial(socket, f.pickTarget())
	}
}

// redial replaces the socket old by one to a new target. It does nothing if old has been replaced already.
func (f *Flow) redial(old sock.PacketConn, to target) {
	f.mu.Lock()
	if f.socket != old {
		f.mu.Unlock()
		return
	}
	old.Close()
	f.socket = nil
	f.env.Tasks.Add(1) // The flow's slot may be freed before the dial has started.
	defer f.env.Tasks.Done()
	f.mu.Unlock()
	f.dial(to)
}

// staysUnanswered waits for replyGrace, and reports whether unansweredSince has kept the given value.
func (f *Flow) staysUnanswered(since int64) bool {
	return f.env.Sleep(replyGrace) && f.unansweredSince.Load() == since
}

// The remaining functions need f.mu.

// checkForSilence is called after each send to an upstream that has a name.
func (f *Flow) checkForSilence() {
	timeout := oneWayTimeout
	if f.answered.Load() {
		timeout = replyTimeout
	}
	now, since := f.env.Clock(), time.Duration(f.unansweredSince.Load())
	if since != 0 && now-since < timeout {
		return
	}
	f.unansweredSince.Store(int64(now))
	if since != 0 {
		f.lookUpAgain(false)
	}
}

// lookUpAgain resolves the upstream's name on a goroutine, and moves the flow if there is a better address.
func (f *Flow) lookUpAgain(refused bool) {
	socket, to := f.socket, f.target
	if socket == nil || !to.Named() || f.env.Clock() < f.nextLookup {
		return
	}
	f.nextLookup = fault.Never
	since := f.unansweredSince.Load()
	f.env.Tasks.Go(func() {
		addr, moved := to.addr, false
		if refused || f.staysUnanswered(since) {
			addr, moved = to.NextAddress(f.env.Closed, f.env.Config().ConnectTimeout, to.addr, refused)
		}
		f.mu.Lock()
		f.nextLookup = f.env.Clock() + lookupInterval
		f.mu.Unlock()
		if moved {
			f.redial(socket, target{to.Upstream, addr})
		}
	})
}

// keepForReplay copies the first datagrams of a flow that has somewhere to fail over to, so
// that a query to a dead server is still answered. It gives up on a flow that sends more than a few.
func (f *Flow) keepForReplay(datagrams [][]byte) {
	for _, d := range datagrams {
		if f.replayOver {
			return
		}
		canFailOver := f.target.Named() || len(f.env.Config().Upstreams.All()) > 1
		if !canFailOver || len(f.replay) == maxReplayCount || len(d) > maxReplaySize {
			f.endReplay()
		} else if b := f.copyOf(d); b == nil {
			f.endReplay()
		} else {
			f.replay = append(f.replay, b)
		}
	}
}

func (f *Flow) endReplay() {
	putAll(f.replay)
	f.replay, f.replayOver = nil, true
}
