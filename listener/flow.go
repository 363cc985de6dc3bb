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
	caller           ConnInfo
	seat             seat
	up, down         *shaper.Flow
	upWire, downWire wire
	following        sync.Mutex   // held while it takes on new terms
	dialing          atomic.Int32 // dials that wait for their turn or for a name
	failures         atomic.Int32 // of its dials
	answered         atomic.Bool
	unansweredSince  atomic.Int64 // the instant of its first datagram since an answer, or zero
	hopLimit         int          // of its datagrams to the upstream, or zero for the system's

	mu         sync.Mutex
	socket     sock.PacketConn  // nil before it is dialed, and after the end
	target     target           // of the socket
	nextLookup instant          // the earliest at which its upstream's name may be looked up again
	early      []*buffer.Buffer // shaped while there was no socket
	// questions are its first datagrams, until one is answered.
	questions          []*buffer.Buffer
	keepsNoMore, ended bool

	// Guarded by the host's lock.
	places      [2]*list.Element // in its rooms; nil after the end
	began, used time.Time
	lasting     bool // it is more than one exchange
	counted     bool // it began under UDPReplies
	replies     int  // still expected, under UDPReplies
}

// longestExchange is how long a question and its answers are taken to last.
const longestExchange = time.Second

func (f *flow) rooms() [2]*room {
	return [...]*room{&f.listener.room, &f.seat.tenant.room}
}

// enter, leave, use and touch keep the flow's places. They need the host's lock.
func (f *flow) enter() {
	for i, r := range f.rooms() {
		f.places[i] = r.flows(f.lasting).PushBack(f)
	}
}

func (f *flow) leave() {
	for i, r := range f.rooms() {
		r.flows(f.lasting).Remove(f.places[i])
		f.places[i] = nil
	}
}

func (f *flow) listed() bool { return f.places[0] != nil }

// use notes traffic, which may show that the flow is more than one exchange.
func (f *flow) use(again bool) {
	f.touch()
	if !f.lasting && f.listed() && (again || f.used.Sub(f.began) >= longestExchange) {
		f.leave()
		f.lasting = true
		f.enter()
	}
}

func (f *flow) touch() {
	if f.listed() {
		f.used = time.Now()
		for i, r := range f.rooms() {
			r.flows(f.lasting).MoveToBack(f.places[i])
		}
	}
}

// toClient is the outlet of a flow's down direction.
type toClient struct{ *flow }

func (f toClient) write(datagrams [][]byte) {
	f.downWire.transmit(*f.listener.port.replier.Load(), f.peer, datagrams)
}

func (f toClient) written(n int) {
	l := f.listener
	l.host.mu.Lock()
	f.use(false)
	f.replies -= n
	over := f.counted && l.config().UDPReplies > 0 && f.replies <= 0 && !f.busy() && f.unlist()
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
	id, terms := f.listener.config().Policy.Resolve(f.caller)
	if terms.resets() {
		f.listener.counters.cut.Add(1)
		f.end()
		return
	}
	f.upWire.follow(&terms.Up)
	f.downWire.follow(&terms.Down)
	f.up.Assign(id, terms.Up.Class)
	f.down.Assign(id, terms.Down.Class)
	f.followUpstreams()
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
	l.rank()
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
	f.forgetQuestions()
	f.socket, f.ended = nil, true
	f.mu.Unlock()
	l.debug("flow ended", sock.Unmapped(f.peer.Remote), "")
	l.active.Done()
}
