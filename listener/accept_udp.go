package listener

import (
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/relay"
)

// udpReceiver takes the datagrams that arrive at a listener's UDP port.
type udpReceiver struct{ *Listener }

// Receive passes datagrams to their flow, which it starts if there is none.
func (l udpReceiver) Receive(from sock.Peer, hopLimit int, datagrams [][]byte) {
	if f := l.table.Lookup(from, len(datagrams)); f != nil {
		f.Offer(datagrams)
	} else {
		l.startFlow(from, hopLimit, datagrams)
	}
}

// Dropped counts datagrams for which the socket's receive buffer had no space.
func (l udpReceiver) Dropped(n int) { l.env.Stats.Up.DropOnArrival(Kernel, n) }

// ICMPError ignores an ICMP error. On this socket it only means that a client has left before its reply.
func (udpReceiver) ICMPError(error) {}

// startFlow takes a new flow through policy and admission, and has it dialed and relayed.
func (l *Listener) startFlow(from sock.Peer, hopLimit int, datagrams [][]byte) {
	revision := l.revision.Load()
	a, why := l.resolveAndAdmit(sock.Unmapped(from.Remote), conntrack.UDP, hopLimit)
	if a == nil {
		reason := FlowRefused
		if why == InOutage {
			reason = Outage
		}
		l.env.Stats.Up.DropOnArrival(reason, len(datagrams))
		return
	}

	// Once the flow is attached, another goroutine may end it, and Close must still wait for this one.
	l.env.Tasks.Add(1)
	defer l.env.Tasks.Done()
	f := relay.NewFlow(&l.env, a.Admitted, from, a.hopLimit)
	attached := a.Slot.AttachFlow(f, from, len(datagrams))
	if l.revision.Load() != revision {
		f.Refresh()
	}
	switch {
	case !attached:
		f.Abort()
	case a.wait == 0 && a.confirmer == nil:
		f.Dial()
	default:
		f.DialAfter(func() bool { return l.confirm(a) && l.env.Sleep(a.wait) })
	}
	f.Offer(datagrams)
}
