package relay

import (
	"net/netip"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/listener/internal/upstream"
)

// maxUnsent bounds the datagrams that a flow holds while it has no socket.
const maxUnsent = 4096

// A target is an upstream, and the address of it that a flow uses.
type target struct {
	*upstream.Upstream
	addr netip.AddrPort // the zero value until the upstream's name has been looked up
}

// Dial opens the flow's socket. It does not block: a name is looked up on a goroutine.
func (f *Flow) Dial() { f.dial(f.pickTarget()) }

// DialAfter calls wait on a goroutine, and then opens the socket, or ends the flow if wait returns false.
// Meanwhile the client's datagrams stay in the shaper's queue and take no tokens, so that they do
// not leave in one burst afterwards.
func (f *Flow) DialAfter(wait func() bool) {
	f.up.shaped.Hold(true)
	f.inBackground(func() {
		if !wait() {
			f.Abort()
			return
		}
		f.connect(f.pickTarget())
		f.up.shaped.Hold(false)
	})
}

func (f *Flow) pickTarget() target {
	u, _ := f.env.Config().Upstreams.PickUDP(f.Slot.Key)
	return target{Upstream: u}
}

func (f *Flow) dial(to target) {
	if to.Named() && !to.addr.IsValid() {
		f.inBackground(func() { f.connect(to) })
	} else {
		f.connect(to)
	}
}

// inBackground runs work on a goroutine. The flow counts as busy until work returns.
func (f *Flow) inBackground(work func()) {
	f.dialing.Add(1)
	f.env.Tasks.Go(func() {
		defer f.dialing.Add(-1)
		work()
	})
}

// connect opens a socket to a target, or else to the next upstream of the ring. It
// ends the flow once every upstream has failed.
func (f *Flow) connect(to target) {
	socket, err := f.openSocket(&to)
	if err == nil {
		err = f.useSocket(socket, to)
	}
	if err == nil {
		f.leaveRemovedUpstream() // A refresh passes over a flow that is dialing.
		return
	}
	next := f.failOver(to.Upstream, err)
	if next != nil && socket == nil && int(f.failedDials.Add(1)) < len(f.env.Config().Upstreams.All()) {
		f.dial(target{Upstream: next})
		return
	}
	if f.env.Closed.Err() == nil {
		f.env.Stats.Fail(err)
	}
	f.Abort()
}

// openSocket sets to.addr, unless it is set already.
func (f *Flow) openSocket(to *target) (sock.PacketConn, error) {
	if !to.addr.IsValid() {
		addrs, err := to.ResolveUDP(f.env.Closed, f.env.Config().ConnectTimeout)
		if err != nil {
			return nil, err
		}
		to.addr = addrs[0]
	}
	if err := f.env.CheckLoop(netip.Addr{}, to.addr); err != nil {
		return nil, err
	}
	return f.env.Network.DialUDP(to.addr, f.hopLimit)
}

// useSocket sends the datagrams that were waiting for a socket, and starts to receive replies.
func (f *Flow) useSocket(socket sock.PacketConn, to target) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		socket.Close()
		return nil
	}
	f.socket, f.target = socket, to
	socket.Send(sock.Peer{}, contents(f.replay)) // These were counted when they were first sent.
	f.sendToUpstream(contents(f.unsent))
	f.clearUnsent()
	return socket.Start(upstreamReceiver{f, socket, to})
}

func (f *Flow) closeSocket() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.socket != nil {
		f.socket.Close()
	}
	f.socket, f.closed = nil, true
	f.up.stats.Drop(stats.FlowEnded, len(f.unsent))
	f.clearUnsent()
	f.endReplay()
}

// toUpstream is the output of the up direction.
type toUpstream struct{ *Flow }

func (f toUpstream) write(datagrams [][]byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.socket != nil:
		f.sendToUpstream(datagrams)
	case f.closed:
		f.up.stats.Drop(stats.FlowEnded, len(datagrams))
	default:
		f.keepUnsent(datagrams)
	}
}

// track restarts the idle timeout, so that a datagram that has waited long in weir still has time for its reply.
func (f toUpstream) track(int) { f.Slot.Touch() }

// The functions from here to contents need f.mu.

func (f *Flow) sendToUpstream(datagrams [][]byte) {
	f.keepForReplay(datagrams)
	f.up.transmit(f.socket, sock.Peer{}, datagrams)
	if f.target.Named() {
		f.checkForSilence()
	}
}

func (f *Flow) keepUnsent(datagrams [][]byte) {
	for _, d := range datagrams {
		if len(f.unsent) == maxUnsent {
			f.up.stats.Drop(stats.Undeliverable, 1)
		} else if b := f.copyOf(d); b == nil {
			f.up.stats.Drop(stats.OutOfMemory, 1)
		} else {
			f.unsent = append(f.unsent, b)
			f.up.stats.Count(func(t *stats.Traffic) { t.Queued++ })
		}
	}
}

func (f *Flow) clearUnsent() {
	f.up.stats.Count(func(t *stats.Traffic) { t.Queued -= int64(len(f.unsent)) })
	putAll(f.unsent)
	f.unsent = nil
}

// copyOf returns nil if the flow is out of memory.
func (f *Flow) copyOf(datagram []byte) *buffer.Buffer {
	b := buffer.Alloc(f.up.shaped.Memory(), len(datagram))
	if b != nil {
		copy(b.Bytes, datagram)
	}
	return b
}

func contents(buffers []*buffer.Buffer) (datagrams [][]byte) {
	for _, b := range buffers {
		datagrams = append(datagrams, b.Bytes)
	}
	return datagrams
}

func putAll(buffers []*buffer.Buffer) {
	for _, b := range buffers {
		b.Put()
	}
}

// An upstreamReceiver takes what arrives at one of a flow's sockets.
type upstreamReceiver struct {
	flow   *Flow
	socket sock.PacketConn
	target target
}

func (r upstreamReceiver) Receive(_ sock.Peer, _ int, datagrams [][]byte) {
	f := r.flow
	f.unansweredSince.Store(0)
	if !f.answered.Load() && !f.answered.Swap(true) {
		f.mu.Lock()
		f.endReplay()
		f.mu.Unlock()
	}
	f.down.offer(datagrams)
}

func (r upstreamReceiver) Dropped(n int) { r.flow.down.stats.DropOnArrival(stats.Kernel, n) }
