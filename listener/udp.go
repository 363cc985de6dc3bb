package listener

import (
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// frontDoor receives what clients send to a listener's UDP port.
type frontDoor struct{ *Listener }

func (l frontDoor) Receive(from sock.Peer, datagrams [][]byte) {
	f := l.flowFor(from, len(datagrams))
	if f == nil {
		f = l.startFlow(from, len(datagrams))
	}
	if f == nil {
		l.drop(&l.counters.up, NoRoom, len(datagrams))
		return
	}
	l.offer(f.up, datagrams)
}

func (l frontDoor) Missed(n int) { l.drop(&l.counters.up, Kernel, n) }

// Refused is about a reply to a client who has left, which is nobody's fault.
func (frontDoor) Refused(error) {}

// flowFor returns the flow that n datagrams from a peer belong to, or nil.
func (l *Listener) flowFor(from sock.Peer, n int) *flow {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	f := l.flows[from]
	if f != nil {
		f.touch()
		f.replies += n * l.config.UDPReplies
	}
	return f
}

// startFlow returns a new flow for n datagrams, or nil if there is no room.
func (l *Listener) startFlow(from sock.Peer, n int) *flow {
	if !l.takeSeat(udpSeat) {
		return nil
	}
	l.counters.opened.Add(1)
	l.debug("flow started", unmapped(from.Remote), "")
	f := &flow{listener: l, peer: from, used: time.Now(), replies: n * l.config.UDPReplies}
	id := l.config.ClientPrefix.Of(from.Remote.Addr())
	f.up, f.down = l.config.Up.OpenFlow(id, toUpstream{f}), l.config.Down.OpenFlow(id, toClient{f})

	// The seat may go as soon as the flow is listed, and Close must still wait.
	l.active.Add(1)
	defer l.active.Done()

	l.host.mu.Lock()
	l.flows[from] = f
	f.inHost, f.inListener = l.host.flows.PushBack(f), l.idleFlows.PushBack(f)
	if len(l.flows) == 1 {
		l.expireLater()
	}
	l.host.mu.Unlock()

	if l.closed.Err() != nil { // too late for cutOff to have seen it
		f.end()
	} else {
		f.dial()
	}
	return f
}

// expireLater sets the timer for the flow that has been idle longest. It needs
// the host's lock.
func (l *Listener) expireLater() {
	first := l.idleFlows.Front()
	if first == nil {
		return
	}
	f, _ := first.Value.(*flow)
	// Flows that began close together end together, on one wake-up.
	wait := l.flowIdle - time.Since(f.used) + min(l.flowIdle/16, 100*time.Millisecond)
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
	for first := l.idleFlows.Front(); first != nil; first = l.idleFlows.Front() {
		f, _ := first.Value.(*flow)
		if now.Sub(f.used) < l.flowIdle {
			break
		}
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

func (l *Listener) send(t *traffic, socket sock.Packets, to sock.Peer, datagrams [][]byte) {
	sent := socket.Send(to, datagrams)
	t.bytes.Add(int64(sent.Bytes))
	t.datagrams.Add(int64(sent.Datagrams))
	l.drop(t, Undeliverable, len(datagrams)-sent.Datagrams)
}

func (l *Listener) drop(t *traffic, why DropReason, n int) {
	if n > 0 {
		t.drops[why].Add(int64(n))
		l.reporter.notice(nil)
	}
}
