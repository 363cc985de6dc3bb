package shaper

import (
	"time"

	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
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
	// settling has it pay out whatever it holds, however little that is.
	settling bool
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
