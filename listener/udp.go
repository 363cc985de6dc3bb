package listener

import (
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// reception receives what clients send to a listener's UDP port.
type reception struct{ *Listener }

func (r reception) Receive(from sock.Peer, hopLimit int, datagrams [][]byte) {
	f := r.flowFor(from, len(datagrams))
	if f == nil {
		f = r.startFlow(from, hopLimit, len(datagrams))
	}
	if f != nil {
		r.offer(f.up, datagrams)
	}
}

func (r reception) Dropped(n int) { r.drop(&r.counters.up, Kernel, n) }

// Refused is about a reply to a client who has left, which is nobody's fault.
func (reception) Refused(error) {}

// flowFor returns the flow that n datagrams from a peer belong to, or nil.
func (l *Listener) flowFor(from sock.Peer, n int) *flow {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	f := l.flows[from]
	if f != nil {
		f.use(f.answered.Load())
		f.replies += n * l.config().UDPReplies
	}
	return f
}

// startFlow returns a new flow for n datagrams, or drops them and returns nil.
func (r reception) startFlow(from sock.Peer, hopLimit, n int) *flow {
	l, revision := r.Listener, r.revision.Load()
	g, why, ok := l.admit(ConnInfo{Addr: from.Remote.Addr(), UDP: true}, hopLimit)
	if !ok {
		l.counters.up.unshaped.Add(int64(n))
		l.drop(&l.counters.up, why.drops(), n)
		return nil
	}
	l.debug("flow started", sock.Unmapped(from.Remote), "")
	f := &flow{listener: l, peer: from, caller: g.ConnInfo, seat: g.seat, hopLimit: g.hopLimit, began: time.Now(), used: time.Now()}
	f.replies, f.counted = n*g.config.UDPReplies, g.config.UDPReplies > 0
	open := func(s *shaper.Shaper, c *DirectionPolicy, w *wire, out outlet, counters *traffic, seed uint64) *shaper.Flow {
		w.listener, w.counters, w.out, w.seed = l, counters, out, seed
		w.course.Store(c)
		w.flow = s.OpenFlow(g.id, c.Class, w)
		return w.flow
	}
	f.up = open(l.fixtures.Up, &g.terms.Up, &f.upWire, toUpstream{f}, &l.counters.up, g.Seed)
	f.down = open(l.fixtures.Down, &g.terms.Down, &f.downWire, toClient{f}, &l.counters.down, ^g.Seed)

	// The seat may go as soon as the flow is listed, and Close must still wait.
	l.active.Add(1)
	defer l.active.Done()

	l.host.mu.Lock()
	l.flows[from] = f
	f.enter()
	l.rank()
	if len(l.flows) == 1 {
		l.expireLater()
	}
	l.host.mu.Unlock()

	if l.revision.Load() != revision { // too late for Refresh to have seen it
		f.refresh()
	}
	if l.closed.Err() != nil { // too late for cutOff to have seen it
		f.end()
	} else {
		f.begin(g)
	}
	return f
}

// expireLater sets the timer for the flow that has been idle longest. It needs
// the host's lock.
func (l *Listener) expireLater() {
	f := l.room.oldest()
	if f == nil {
		return
	}
	// Flows that began close together end together, on one wake-up.
	idle := l.flowIdle()
	wait := idle - time.Since(f.used) + min(idle/16, 100*time.Millisecond)
	if l.expiry == nil {
		l.expiry = time.AfterFunc(wait, l.expire)
	} else {
		l.expiry.Reset(wait)
	}
}

// expire ends the flows that have been idle too long.
func (l *Listener) expire() {
	var expired []*flow
	l.host.mu.Lock()
	now := time.Now()
	for f := l.room.oldest(); f != nil && now.Sub(f.used) >= l.flowIdle(); f = l.room.oldest() {
		if f.busy() {
			f.touch()
		} else {
			f.unlist()
			expired = append(expired, f)
		}
	}
	l.expireLater()
	l.host.mu.Unlock()
	for _, f := range expired {
		f.free()
	}
}

func (l *Listener) offer(to *shaper.Flow, datagrams [][]byte) {
	if to.Offer(datagrams...) > 0 {
		l.reporter.notice(nil)
	}
}

func (l *Listener) drop(t *traffic, why DropReason, n int) {
	if n > 0 {
		t.drops[why].Add(int64(n))
		if why != Lost && why != Outage { // those were asked for
			l.reporter.notice(nil)
		}
	}
}
