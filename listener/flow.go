package listener

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// A flow is the datagrams between one client port and the upstream. It has a
// socket of its own towards the upstream, which is how replies find their way.
type flow struct {
	listener         *Listener
	peer             sock.Peer
	caller           Caller
	seat             seat
	door             sock.Packets // the listener's socket that it came through
	up, down         *shaper.Flow
	upWire, downWire wire
	following        sync.Mutex   // held while it takes on new terms
	dialing          atomic.Int32 // dials that wait for their turn or for a name
	answered         atomic.Bool

	mu     sync.Mutex
	socket sock.Packets     // nil before it is dialed, and after the end
	early  []*buffer.Buffer // shaped while there was no socket
	// question is its only datagram so far, until that is answered.
	question    *buffer.Buffer
	sent, ended bool

	// Guarded by the host's lock.
	places    [3]*list.Element // in its rooms; nil after the end
	used      time.Time
	datagrams int // both ways, until it is lasting
	replies   int // still expected, under UDPReplies
}

// briefFlow is the most datagrams in one exchange, of a question and its answer.
const briefFlow = 2

func (f *flow) lasting() bool { return f.datagrams > briefFlow }

func (f *flow) rooms() [3]*room {
	return [...]*room{&f.listener.host.room, &f.listener.room, &f.seat.tenant.room}
}

// enter, leave, count and touch keep the flow's places. They need the host's lock.
func (f *flow) enter() {
	for i, r := range f.rooms() {
		f.places[i] = r.flows(f.lasting()).PushBack(f)
	}
}

func (f *flow) leave() {
	for i, r := range f.rooms() {
		r.flows(f.lasting()).Remove(f.places[i])
		f.places[i] = nil
	}
}

func (f *flow) listed() bool { return f.places[0] != nil }

func (f *flow) count(datagrams int) {
	switch {
	case f.lasting() || !f.listed():
	case f.datagrams+datagrams > briefFlow:
		f.leave()
		f.datagrams += datagrams
		f.enter()
	default:
		f.datagrams += datagrams
	}
	f.touch()
}

func (f *flow) touch() {
	if f.listed() {
		f.used = time.Now()
		for i, r := range f.rooms() {
			r.flows(f.lasting()).MoveToBack(f.places[i])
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
	f.count(n)
	f.replies -= n
	over := l.config.UDPReplies > 0 && f.replies <= 0 && !f.busy() && f.unlist()
	l.host.mu.Unlock()
	if over {
		f.free()
	}
}

// busy reports whether the flow holds datagrams, so that it is not idle.
func (f *flow) busy() bool {
	return f.dialing.Load() > 0 || f.up.Busy() || f.down.Busy() || f.upWire.held.Load()+f.downWire.held.Load() > 0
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
	if !f.listed() {
		return false
	}
	f.leave()
	delete(l.flows, f.peer)
	l.leaveSeat(f.seat)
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
	f.forgetQuestion()
	f.socket, f.ended = nil, true
	f.mu.Unlock()
	l.debug("flow ended", unmapped(f.peer.Remote), "")
	l.active.Done()
}
