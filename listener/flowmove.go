package listener

import (
	"time"

	"github.com/weir/weir/internal/sock"
)

// This file moves an open UDP flow to another address. Unlike a connection, a flow whose
// server has gone might never end by itself.

const (
	// A flow's upstream is looked up again once the flow has sent for so long with no answer.
	// One that has never had an answer may be one-way, and is in less of a hurry.
	answerTimeout = 2 * time.Second
	oneWayTimeout = 10 * time.Second
	// lookupPause keeps a flow from bouncing between addresses that all refuse it.
	lookupPause = 500 * time.Millisecond
)

// awaitAnswer notes that a datagram went to an upstream with a name. It needs the flow's lock.
func (f *flow) awaitAnswer() {
	timeout := oneWayTimeout
	if f.answered.Load() {
		timeout = answerTimeout
	}
	now, since := clock(), instant(f.unansweredSince.Load())
	if since != 0 && now-since < timeout {
		return
	}
	f.unansweredSince.Store(int64(now))
	if since != 0 {
		f.lookUpAgain(false)
	}
}

// lookUpAgain moves the flow if its upstream's name now leads elsewhere. It needs the
// flow's lock, and does not wait.
func (f *flow) lookUpAgain(refused bool) {
	l, socket, to := f.listener, f.socket, f.target
	if socket == nil || !to.Named() || clock() < f.nextLookup {
		return
	}
	f.nextLookup = notSet
	l.active.Go(func() {
		addr, moved := to.Moved(l.closed, l.config().ConnectTimeout, to.addr, refused)
		f.mu.Lock()
		f.nextLookup = clock() + lookupPause
		f.mu.Unlock()
		if moved {
			f.redial(socket, target{to.Upstream, addr})
		}
	})
}

// followUpstreams moves the flow if its upstream is no longer listed.
func (f *flow) followUpstreams() {
	f.mu.Lock()
	socket, u := f.socket, f.target.Upstream
	f.mu.Unlock()
	if pool := f.listener.config().upstreams; socket != nil && !pool.Has(u) {
		next, _ := pool.PickUDP(f.seat.tenant.id)
		f.redial(socket, target{Upstream: next})
	}
}

// redial replaces a socket, unless that has happened already.
func (f *flow) redial(old sock.PacketConn, to target) {
	f.mu.Lock()
	if f.socket != old {
		f.mu.Unlock()
		return
	}
	old.Close()
	f.socket = nil
	f.listener.active.Add(1) // the flow may end before it has dialed
	defer f.listener.active.Done()
	f.mu.Unlock()
	f.dial(to)
}
