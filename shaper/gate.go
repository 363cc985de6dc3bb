package shaper

import (
	"math"
	"time"

	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
)

const (
	// grain is the least time between two drains: what a Go timer can tell
	// apart in an idle process.
	grain = time.Millisecond

	// A slice is the time at a bucket's rate that a waiting stream is granted at
	// once. It is short while streams are few, for a smooth flow, and grows with
	// their number, because a write costs about the same whatever its size.
	shortestSlice = 5 * time.Millisecond
	longestSlice  = 250 * time.Millisecond

	// Waits for a long slice end together, on a multiple of this.
	crowdGrain = 10 * time.Millisecond
)

// A gate is a bucket at its place in the tree. While it cannot pay for the
// entry whose turn it is, it is shut, and has a time to open again.
type gate struct {
	bucket
	node *node
	// lanes are those that it meters: all for bytes, one for datagrams.
	lanes   queue.Lanes
	opening minheap.Slot[*gate]
	target  int    // the tokens that it is shut for
	lease   *Lease // if its limit is pooled, and in use
}

func (g *gate) shut() bool { return g.opening.InHeap() }

// price returns the tokens that size bytes cost.
func (g *gate) price(size int) int {
	if g.lanes == queue.AllLanes {
		return size
	}
	return 1
}

// deposit returns the tokens that a datagram waits for. One that is larger than
// the burst goes on debt, but a trace gives no credit: its gaps must show.
func (g *gate) deposit(size int) int {
	if g.trace != nil {
		return max(1, size)
	}
	return min(g.price(size), g.burst)
}

// lends reports whether a quiet flow may have size bytes ahead of those that wait.
func (g *gate) lends(size int, tokens float64) bool {
	if g.trace != nil {
		return tokens >= float64(g.deposit(size))
	}
	return size <= quantum && tokens >= float64(g.price(size)-g.price(quantum))
}

// tokens returns the level. Streams that wait for another gate may save up a
// share at this one, or it would cut their turns into crumbs.
func (g *gate) tokens(now time.Time) float64 {
	keep, sched := 0, g.node.sched
	g.trace.begin(now)
	if g.node.queue.Len() > 0 {
		if g.lanes == queue.AllLanes && sched.claims > 0 {
			keep = g.share()
		}
		// A late drain is owed by every gate on the way, not just the shut one,
		// or the others would hold back what that one repays.
		if sched.lateness > 0 {
			g.repay(now, keep, sched.lateness)
		}
	}
	return g.level(now, keep)
}

// tick returns the tokens for which the drain finds it worth waking. A small
// burst asks for a smooth flow, so it shortens the tick.
func (g *gate) tick() int {
	return max(1, during(grain, g.rate), min(g.burst, during(shortestSlice, g.rate)))
}

// share returns the bytes of one stream's turn: its part of a slice.
func (g *gate) share() int {
	// A millisecond for each stream that waits, and less for each beyond a hundred.
	streams := float64(g.node.sched.claims)
	slice := min(time.Duration(min(streams, 10*math.Sqrt(streams))*float64(time.Millisecond)), longestSlice)
	stretch := max(1, float64(slice)/float64(shortestSlice))
	tick := g.tick()
	share := max(min(tick, quantum), int(float64(tick)*stretch)/max(1, g.node.queue.Leaves()))
	if g.lease != nil && g.lease.Whole {
		return min(share, tick*int(leasedRepaid/shortestSlice))
	}
	return share
}

// least returns the tokens that must be at hand to serve size bytes of a lane.
// A datagram goes whole. A stream goes in pieces
// that are worth a write, or with all that an idle bucket has.
func (g *gate) least(now time.Time, lane queue.Lane, size int) int {
	if lane == queue.Datagrams {
		return g.deposit(size)
	}
	least := min(size, (g.share()+1)/2)
	if !g.busy(now) {
		least = min(least, max(g.tick(), g.burst))
	}
	return least
}

// worthWaking returns the tokens to stay shut for, when size bytes of a lane
// are next.
func (g *gate) worthWaking(lane queue.Lane, size int) int {
	if lane == queue.Datagrams {
		return g.deposit(size)
	}
	tick, share := g.tick(), g.share()
	if share <= tick {
		return min(size, tick)
	}
	// Streams with a bucket each would otherwise wake in step.
	return min(size, (share+1)/2+int(float64(share)*g.node.sched.scatter()))
}
