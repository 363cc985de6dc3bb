package relay

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
)

// A Flow relays the UDP datagrams between one client port and the upstream. It has its own socket
// towards the upstream, so that each reply can be told apart and sent back to the right client.
//
// flow_direction.go shapes and impairs each direction, flow_upstream.go owns the socket, and
// flow_failover.go replaces the socket when the upstream fails or moves.
//
// The lock order is f.refreshing, the shaper's lock for sending on this flow, a direction's mu, and
// f.mu. The scheduler's and the counters' locks come after all of those. Call package conntrack
// while holding neither a direction's mu nor f.mu.
type Flow struct {
	env *Env
	Admitted
	peer     sock.Peer
	hopLimit int // of the datagrams to the upstream, or zero for the system's default
	up, down flowDirection

	refreshing sync.Mutex // keeps an older policy from being applied after a newer one

	dialing         atomic.Int32 // the dials that wait for admission or for a name lookup
	failedDials     atomic.Int32
	answered        atomic.Bool
	unansweredSince atomic.Int64 // the time of the first datagram since the last reply, or zero

	mu         sync.Mutex
	socket     sock.PacketConn // nil while it is being dialed, and after Close
	target     target          // where socket sends to
	nextLookup time.Duration   // the earliest time to look up the target's name again
	// unsent are datagrams that passed the shaper while there was no socket.
	unsent []*buffer.Buffer
	// replay are copies of the first datagrams, to be sent again if the flow fails over
	// before its first reply. Once replayOver is set, there are none.
	replay     []*buffer.Buffer
	replayOver bool
	closed     bool
}

// NewFlow returns a flow that has no socket yet. The caller must attach it to its slot,
// and then call [Flow.Dial] or [Flow.DialAfter].
func NewFlow(env *Env, admitted Admitted, peer sock.Peer, hopLimit int) *Flow {
	env.debug("flow started", admitted.Source, notEnded)
	f := &Flow{env: env, Admitted: admitted, peer: peer, hopLimit: hopLimit}
	f.up.init(f, toUpstream{f}, &env.Stats.Up, &f.Policy.Up, f.Info.Seed)
	f.down.init(f, toClient{f}, &env.Stats.Down, &f.Policy.Down, ^f.Info.Seed)
	return f
}

// Offer takes datagrams from the client.
func (f *Flow) Offer(datagrams [][]byte) { f.up.offer(datagrams) }

// Busy reports whether the flow holds datagrams, or is waiting to send its first.
func (f *Flow) Busy() bool { return f.dialing.Load() > 0 || f.up.busy() || f.down.busy() }

// Answered reports whether the upstream has ever replied.
func (f *Flow) Answered() bool { return f.answered.Load() }

// Refresh applies the current policy, and the current list of upstreams.
func (f *Flow) Refresh() {
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	client, resolved := f.env.Config().Policy.Resolve(f.Info)
	if resolved.MustEnd() {
		f.Slot.Release(func() {
			f.env.countCut()
			f.Close()
		})
		return
	}
	f.up.setPolicy(client, &resolved.Up)
	f.down.setPolicy(client, &resolved.Down)
	f.leaveRemovedUpstream()
}

// Abort frees the flow's slot, and closes it. It may be called more than once.
func (f *Flow) Abort() { f.Slot.Release(f.Close) }

// Close drops the flow's datagrams and closes its socket. Only its slot calls it.
func (f *Flow) Close() {
	f.up.close()
	f.down.close()
	f.closeSocket()
	f.env.debug("flow ended", f.Source, notEnded)
}

// toClient is the output of the down direction.
type toClient struct{ *Flow }

func (f toClient) write(datagrams [][]byte) {
	f.down.transmit(*f.env.ReplySocket.Load(), f.peer, datagrams)
}

func (f toClient) track(shaped int) { f.Slot.Replied(shaped) }
