package listener

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/upstream"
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
	u, _ := g.config.upstreams.PickUDP(g.seat.tenant.id)
	if g.wait == 0 && !g.unconfirmed() {
		f.dial(target{Upstream: u})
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
			f.connect(target{Upstream: u})
			f.up.Hold(false)
		case <-l.closed.Done():
		}
	})
}

// A target is where a flow's socket sends to.
type target struct {
	*upstream.Upstream
	addr netip.AddrPort // which is looked up if it is not valid
}

// dial gives the flow a socket. It never waits for a name.
func (f *flow) dial(to target) {
	if to.Named() && !to.addr.IsValid() {
		f.inBackground(func() { f.connect(to) })
	} else {
		f.connect(to)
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

func (f *flow) connect(to target) {
	l := f.listener
	socket, err := f.openSocket(&to)
	if err == nil {
		err = f.adopt(backDoor{f, socket, to})
	}
	if err == nil {
		return
	}
	if next := f.moveOn(to.Upstream, err); next != nil && socket == nil && int(f.failures.Add(1)) < len(l.config().upstreams.All()) {
		f.dial(target{Upstream: next})
	} else {
		l.countFailure(err)
		f.end()
	}
}

func (f *flow) openSocket(to *target) (sock.PacketConn, error) {
	l := f.listener
	if !to.addr.IsValid() {
		addrs, err := to.ResolveUDP(l.closed, l.config().ConnectTimeout)
		if err != nil {
			return nil, err
		}
		to.addr = addrs[0]
	}
	if err := l.port.checkLoop(netip.Addr{}, to.addr); err != nil {
		return nil, err
	}
	return l.host.network.DialUDP(to.addr, f.hopLimit)
}

// moveOn notes that u has failed, and returns the upstream to try next, or nil.
func (f *flow) moveOn(u *upstream.Upstream, err error) *upstream.Upstream {
	if f.listener.closed.Err() != nil || sock.IsShortage(err) {
		return nil
	}
	pool := f.listener.config().upstreams
	pool.FailedUDP(u, err)
	if next, healthy := pool.PickUDP(f.seat.tenant.id); healthy {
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
	f.socket, f.target = door.socket, door.target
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

// sendUp writes to the socket. If the flow has other addresses to go to, it keeps its first few datagrams
// until one is answered, so that they can follow the flow if they are refused.
func (f *flow) sendUp(datagrams [][]byte) {
	for _, d := range datagrams {
		if f.keepsNoMore {
			break
		}
		var kept *buffer.Buffer
		if len(f.questions) < maxQuestions && len(d) <= maxQuestion && (f.target.Named() || len(f.listener.config().upstreams.All()) > 1) {
			kept = buffer.Alloc(f.up.Memory(), len(d))
		}
		if kept == nil {
			f.forgetQuestions()
		} else {
			copy(kept.Bytes, d)
			f.questions = append(f.questions, kept)
		}
	}
	f.upWire.transmit(f.socket, sock.Peer{}, datagrams)
	if f.target.Named() {
		f.awaitAnswer()
	}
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
		} else if b := buffer.Alloc(f.up.Memory(), len(d)); b == nil {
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
	socket sock.PacketConn
	target target
}

func (d backDoor) Receive(_ sock.Peer, _ int, datagrams [][]byte) {
	d.unansweredSince.Store(0)
	if !d.answered.Load() && !d.answered.Swap(true) {
		d.mu.Lock()
		d.forgetQuestions()
		d.mu.Unlock()
	}
	d.listener.offer(d.down, datagrams)
}

func (d backDoor) Dropped(n int) { d.listener.drop(&d.listener.counters.down, Kernel, n) }

// Refused moves the flow on round the ring if there is somewhere to go, or else to where
// its upstream's name leads now.
func (d backDoor) Refused(err error) {
	if sock.IsUnreachable(err) {
		if next := d.moveOn(d.target.Upstream, err); next != nil {
			d.redial(d.socket, target{Upstream: next})
			return
		}
		d.mu.Lock()
		d.lookUpAgain(true)
		d.mu.Unlock()
	}
	d.listener.reporter.notice(fmt.Errorf("udp %s: %w", d.target.Address, err))
}
