package listener

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
)

const (
	// maxEarly bounds the datagrams that a flow holds while it has no socket.
	maxEarly = 4096
	// The bounds on the first datagrams that are kept for the next upstream.
	maxQuestions = 4
	maxQuestion  = 4096
)

// begin gives a new flow its socket, once its turn has come. It returns without waiting.
func (f *flow) begin(g guest) {
	l := f.listener
	u, _ := g.config.upstreams.pickUDP(g.seat.tenant.id)
	if g.wait == 0 && !g.unconfirmed() {
		f.dial(u)
		return
	}
	f.up.Hold(true) // before the buckets, or its datagrams would all go at once
	f.inBackground(func() {
		if !l.confirm(&g) {
			f.end()
			return
		}
		select {
		case <-time.After(g.wait):
			f.connect(u)
			f.up.Hold(false)
		case <-l.closed.Done():
		}
	})
}

// dial gives the flow a socket to u. It never waits for a name.
func (f *flow) dial(u *upstream) {
	if u.literal.IsValid() {
		f.connect(u)
	} else {
		f.inBackground(func() { f.connect(u) })
	}
}

// inBackground runs work, during which the flow is not idle.
func (f *flow) inBackground(work func()) {
	f.dialing.Add(1)
	f.listener.active.Go(func() {
		defer f.dialing.Add(-1)
		work()
	})
}

func (f *flow) connect(u *upstream) {
	l := f.listener
	var socket sock.Packets
	to, err := l.config().upstreams.lookUpUDP(l.closed, u)
	if err == nil && l.config().upstreams.isOwn(to) {
		err = errLoop
	}
	if err == nil {
		socket, err = l.host.network.Dial(sock.Unmapped(to))
	}
	if err == nil {
		err = f.adopt(backDoor{f, socket, u})
	}
	if err == nil {
		return
	}
	if next := f.moveOn(u, err); next != nil && socket == nil && int(f.failures.Add(1)) < len(l.config().upstreams.all) {
		f.dial(next)
	} else {
		l.failedToConnect(err)
		f.end()
	}
}

// moveOn notes that u has failed, and returns the upstream to try next, or nil.
func (f *flow) moveOn(u *upstream, err error) *upstream {
	if f.listener.closed.Err() != nil || sock.IsShortage(err) {
		return nil
	}
	f.listener.upstreamFailed(u, &u.udp, err)
	if next, fit := f.listener.config().upstreams.pickUDP(f.seat.tenant.id); fit {
		return next
	}
	return nil
}

// adopt starts using a socket, beginning with the datagrams that came early.
func (f *flow) adopt(door backDoor) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		door.socket.Close()
		return nil
	}
	f.socket, f.upstream = door.socket, door.upstream
	f.socket.Send(sock.Peer{}, contents(f.questions)) // they have been counted
	f.sendUp(contents(f.early))
	f.releaseEarly()
	return f.socket.Start(door)
}

func contents(buffers []*buffer.Buffer) (all [][]byte) {
	for _, b := range buffers {
		all = append(all, b.Bytes)
	}
	return all
}

func (f *flow) releaseEarly() {
	for _, b := range f.early {
		b.Put()
	}
	f.listener.counters.up.early.Add(-int64(len(f.early)))
	f.early = nil
}

// sendUp writes to the socket. On a ring it keeps a flow's first few datagrams
// until one is answered, so that they can follow the flow if they are refused.
func (f *flow) sendUp(datagrams [][]byte) {
	for _, d := range datagrams {
		if f.keepsNoMore {
			break
		}
		var kept *buffer.Buffer
		if len(f.questions) < maxQuestions && len(d) <= maxQuestion && len(f.listener.config().upstreams.all) > 1 {
			kept = buffer.Hold(&f.upWire.memory, len(d))
		}
		if kept == nil {
			f.forgetQuestions()
		} else {
			copy(kept.Bytes, d)
			f.questions = append(f.questions, kept)
		}
	}
	f.upWire.transmit(f.socket, sock.Peer{}, datagrams)
}

func (f *flow) forgetQuestions() {
	for _, b := range f.questions {
		b.Put()
	}
	f.questions, f.keepsNoMore = nil, true
}

// toUpstream is the outlet of a flow's up direction.
type toUpstream struct{ *flow }

func (f toUpstream) written(int) {
	f.listener.host.mu.Lock()
	defer f.listener.host.mu.Unlock()
	f.touch() // its replies are yet to come, however long it was held
}

func (f toUpstream) write(datagrams [][]byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.socket != nil:
		f.sendUp(datagrams)
	case f.ended:
		f.listener.drop(&f.listener.counters.up, FlowEnded, len(datagrams))
	default:
		f.keepEarly(datagrams)
	}
}

func (f *flow) keepEarly(datagrams [][]byte) {
	l, up := f.listener, &f.listener.counters.up
	for _, d := range datagrams {
		if len(f.early) == maxEarly {
			l.drop(up, Undeliverable, 1)
		} else if b := buffer.Hold(&f.upWire.memory, len(d)); b == nil {
			l.drop(up, OutOfMemory, 1)
		} else {
			copy(b.Bytes, d)
			f.early = append(f.early, b)
			up.early.Add(1)
		}
	}
}

// backDoor receives what an upstream sends to a flow's socket.
type backDoor struct {
	*flow
	socket   sock.Packets
	upstream *upstream
}

func (d backDoor) Receive(_ sock.Peer, datagrams [][]byte) {
	if !d.answered.Load() && !d.answered.Swap(true) {
		d.mu.Lock()
		d.forgetQuestions()
		d.mu.Unlock()
	}
	d.listener.offer(d.down, datagrams)
}

func (d backDoor) Missed(n int) { d.listener.drop(&d.listener.counters.down, Kernel, n) }

// Refused moves the flow on round the ring, if there is somewhere to go.
func (d backDoor) Refused(err error) {
	if sock.Unreachable(err) {
		if next := d.moveOn(d.upstream, err); next != nil {
			d.redial(d.socket, next)
			return
		}
	}
	d.listener.reporter.notice(fmt.Errorf("udp %s: %w", d.upstream.address, err))
}

// followUpstreams moves the flow if its upstream is no longer listed. Unlike a
// connection, it might never end by itself.
func (f *flow) followUpstreams() {
	f.mu.Lock()
	socket, u := f.socket, f.upstream
	f.mu.Unlock()
	if us := f.listener.config().upstreams; socket != nil && us.byAddress[u.address] != u {
		next, _ := us.pickUDP(f.seat.tenant.id)
		f.redial(socket, next)
	}
}

// redial replaces a socket, unless that has happened already.
func (f *flow) redial(old sock.Packets, to *upstream) {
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
