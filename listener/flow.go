package listener

import (
	"container/list"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// maxEarly bounds the datagrams that a flow holds while its upstream's name is
// looked up.
const maxEarly = 4096

// A flow is the datagrams between one client port and the upstream. It has a
// socket of its own towards the upstream, which is how replies find their way.
type flow struct {
	listener         *Listener
	peer             sock.Peer
	caller           Caller
	door             sock.Packets // the listener's socket that it came through
	up, down         *shaper.Flow
	upWire, downWire wire
	following        sync.Mutex // held while it takes on new terms
	lookingUp        atomic.Bool

	mu     sync.Mutex
	socket sock.Packets     // nil before it is dialed, and after the end
	early  []*buffer.Buffer // shaped while there was no socket
	ended  bool

	// Guarded by the host's lock.
	inHost, inListener *list.Element // nil after the end
	used               time.Time
	replies            int // still expected, under UDPReplies
}

// dial gives the flow its socket. It never waits for a name.
func (f *flow) dial() {
	l := f.listener
	if l.upstream.literal.IsValid() {
		f.connect(l.upstream.literal, nil)
		return
	}
	f.lookingUp.Store(true)
	l.active.Go(func() {
		f.connect(l.upstream.lookUpUDP(l.closed))
		f.lookingUp.Store(false)
	})
}

func (f *flow) connect(to netip.AddrPort, err error) {
	l := f.listener
	var socket sock.Packets
	if err == nil && l.upstream.own.Receives(to) {
		err = ErrLoop
	}
	if err == nil {
		socket, err = l.host.network.Dial(unmapped(to))
	}
	if err == nil {
		err = f.adopt(socket)
	}
	if err != nil {
		l.failedToConnect(err)
		f.end()
	}
}

// adopt starts using socket, beginning with the datagrams that came early.
func (f *flow) adopt(socket sock.Packets) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		socket.Close()
		return nil
	}
	f.socket = socket
	early := make([][]byte, len(f.early))
	for i, b := range f.early {
		early[i] = b.Bytes
	}
	f.listener.send(&f.listener.counters.up, socket, sock.Peer{}, early)
	f.releaseEarly()
	return socket.Start(backDoor{f})
}

func (f *flow) releaseEarly() {
	for _, b := range f.early {
		b.Put()
	}
	f.listener.counters.up.early.Add(-int64(len(f.early)))
	f.early = nil
}

// toUpstream is the outlet of a flow's up direction.
type toUpstream struct{ *flow }

func (f toUpstream) written(int) {
	f.listener.host.mu.Lock()
	defer f.listener.host.mu.Unlock()
	f.touch() // its replies are yet to come, however long it was held
}

func (f toUpstream) write(datagrams [][]byte) {
	l, up := f.listener, &f.listener.counters.up
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.socket != nil:
		l.send(up, f.socket, sock.Peer{}, datagrams)
	case f.ended:
		l.drop(up, FlowEnded, len(datagrams))
	default:
		f.keepEarly(datagrams)
	}
}

func (f *flow) keepEarly(datagrams [][]byte) {
	l, up := f.listener, &f.listener.counters.up
	for _, d := range datagrams {
		if len(f.early) == maxEarly {
			l.drop(up, Undeliverable, 1)
		} else if b := buffer.Hold(l.host.memory, len(d)); b == nil {
			l.drop(up, OutOfMemory, 1)
		} else {
			copy(b.Bytes, d)
			f.early = append(f.early, b)
			up.early.Add(1)
		}
	}
}

// toClient is the outlet of a flow's down direction.
type toClient struct{ *flow }

func (f toClient) write(datagrams [][]byte) {
	f.listener.send(&f.listener.counters.down, f.door, f.peer, datagrams)
}

func (f toClient) written(n int) {
	l := f.listener
	l.host.mu.Lock()
	f.touch()
	f.replies -= n
	over := l.config.UDPReplies > 0 && f.replies <= 0 && !f.busy() && f.unlist()
	l.host.mu.Unlock()
	if over {
		f.free()
	}
}

// backDoor receives what the upstream sends to a flow.
type backDoor struct{ *flow }

func (f backDoor) Receive(_ sock.Peer, datagrams [][]byte) { f.listener.offer(f.down, datagrams) }

func (f backDoor) Missed(n int) { f.listener.drop(&f.listener.counters.down, Kernel, n) }

func (f backDoor) Refused(err error) {
	f.listener.reporter.notice(fmt.Errorf("udp %s: %w", f.listener.config.Upstream, err))
}

// busy reports whether the flow holds datagrams, so that it is not idle.
func (f *flow) busy() bool {
	return f.lookingUp.Load() || f.up.Busy() || f.down.Busy() || f.upWire.held.Load()+f.downWire.held.Load() > 0
}

// refresh follows the policy's present terms.
func (f *flow) refresh() {
	f.following.Lock()
	defer f.following.Unlock()
	id, terms := f.listener.config.Policy.Terms(f.caller)
	if terms.resets() {
		f.listener.counters.cut.Add(1)
		f.end()
		return
	}
	f.upWire.faults.Store(&terms.Up.Faults)
	f.downWire.faults.Store(&terms.Down.Faults)
	f.up.Assign(id, terms.Up.Class)
	f.down.Assign(id, terms.Down.Class)
}

// touch makes the flow the most recently used. It needs the host's lock.
func (f *flow) touch() {
	if f.inHost != nil {
		f.used = time.Now()
		f.listener.host.flows.MoveToBack(f.inHost)
		f.listener.idleFlows.MoveToBack(f.inListener)
	}
}

// end frees the flow. It may be called more than once.
func (f *flow) end() {
	f.listener.host.mu.Lock()
	listed := f.unlist()
	f.listener.host.mu.Unlock()
	if listed {
		f.free()
	}
}

// unlist keeps further datagrams from joining the flow, and gives up its seat.
// It needs the host's lock. If it reports true, the caller must free the flow.
func (f *flow) unlist() bool {
	l := f.listener
	if f.inHost == nil {
		return false
	}
	l.host.flows.Remove(f.inHost)
	l.idleFlows.Remove(f.inListener)
	f.inHost, f.inListener = nil, nil
	delete(l.flows, f.peer)
	l.leaveSeat(udpSeat)
	return true
}

func (f *flow) free() {
	l := f.listener
	f.up.Close()
	f.down.Close()
	f.upWire.close()
	f.downWire.close()
	f.mu.Lock()
	if f.socket != nil {
		f.socket.Close()
	}
	l.drop(&l.counters.up, FlowEnded, len(f.early))
	f.releaseEarly()
	f.socket, f.ended = nil, true
	f.mu.Unlock()
	l.debug("flow ended", unmapped(f.peer.Remote), "")
	l.active.Done()
}
