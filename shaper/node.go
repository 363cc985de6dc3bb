package shaper

import (
	"iter"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/queue"
)

// An item waits in a flow's FIFO: a datagram, or a stream's claim for bytes
// that are still with its caller.
type item struct {
	size int
	data []byte
	kept *buffer.Buffer // owns data, unless that is still the caller's

	since time.Duration // when it was queued, from the scheduler's epoch
	again bool          // it is the rest of a claim, within one turn
}

// A node is a link, a shaper, a client or a flow in the tree. The scheduler's lock
// guards it.
type node struct {
	sched  *Scheduler
	parent *node
	level  *level
	queue  queue.Queue[*node, item]
	// Either gate is nil where there is no such limit.
	bytes, packets *gate
	flow           flow  // of a leaf
	link           *Link // of a link
	paused, held   bool  // by its settings, and by its user
	dirty          bool  // it is in Scheduler.dirty
}

// A flow is what the scheduler needs of a leaf.
type flow interface {
	takeTurn(now time.Time)
	// grant hands over n paid bytes of the oldest item.
	grant(n int)
	// shed gives up an item, because a queue is full.
	shed()
	// deliver tells the flow's user what happened. It alone runs unlocked.
	deliver()
}

// hang makes an empty node a child of parent.
func (n *node) hang(parent *node, lane queue.Lane) {
	n.parent = parent
	n.queue.Init(n, &parent.queue, lane)
}

// settle pays the streams that wait for n's byte bucket what it has saved up for them.
// Among many streams that is up to a second of the rate, which would be lost if the
// bucket were changed or left. It must not be called while the tree is being served.
func (n *node) settle(now time.Time) {
	if g := n.bytes; g != nil && g.shut() && g.target > g.tick() {
		n.sched.open(now, g)
		g.settling = true
		n.root().serve(now)
		g.settling = false
	}
}

// settleBefore settles the node's bucket if l would change it.
func (n *node) settleBefore(now time.Time, l *level) {
	if n.bytes != nil && (n.level.Rate != l.Rate || n.level.Burst != l.Burst) {
		n.settle(now)
	}
}

// set puts a limit in force.
func (n *node) set(now time.Time, l *level) {
	if n.bytes != nil && (n.level.Pooled != l.Pooled || l.Rate == 0) {
		n.bytes.lease = nil
	}
	n.level = l
	part, rules := n.part(), l.rules
	if n.bytes != nil && !n.bytes.trace.plays(l.Trace) {
		n.setGate(now, &n.bytes, queue.AllLanes, 0, 0, nil)
	}
	n.setGate(now, &n.bytes, queue.AllLanes, float64(part.Rate), part.Burst, l.Trace)
	n.setGate(now, &n.packets, queue.Datagrams.Only(), float64(l.PacketRate), l.PacketBurst, nil)
	if l.whole && n.bytes != nil {
		n.bytes.enlist(now, Client{})
	}
	n.paused, rules.Bound = l.paused, part.Queue
	n.repause()
	n.queue.SetRules(rules)
}

func (n *node) setGate(now time.Time, place **gate, lanes queue.Lanes, perSecond float64, burst int, trace *Trace) {
	g := *place
	if g == nil && perSecond == 0 || g != nil && g.rate == perSecond && g.burst == burst {
		return
	}
	if g == nil {
		g = &gate{node: n, lanes: lanes}
		g.opening.Value = g
		if trace != nil {
			g.trace = &playback{Trace: trace}
		}
		*place = g
	} else {
		g.tokens(now) // spills what idleness gathered under the old burst
		if g.shut() {
			n.sched.open(now, g)
		}
	}
	if perSecond == 0 {
		*place = nil
		return
	}
	keep := 0
	if g.busy(now) {
		keep = during(shortestSlice, perSecond)
	}
	g.repays = maxRepaid
	if n.level.Pool != nil {
		g.repays = leasedRepaid
	}
	g.set(now, perSecond, burst, keep)
}

// repause makes the queue follow the gates.
func (n *node) repause() {
	var lanes queue.Lanes
	if n.paused || n.held {
		lanes = queue.AllLanes
	}
	for _, g := range [...]*gate{n.bytes, n.packets} {
		if g != nil && g.shut() {
			lanes |= g.lanes
		}
	}
	n.queue.Pause(lanes)
	if lanes != queue.AllLanes {
		n.markDirty()
	}
}

// markDirty has n's tree served before the scheduler is unlocked, if anything waits at n.
func (n *node) markDirty() {
	if root := n.root(); n.queue.Len() > 0 && !root.dirty {
		root.dirty = true
		n.sched.dirty = append(n.sched.dirty, root)
	}
}

// gates yields those that meter a leaf, from its own upward.
func (n *node) gates() iter.Seq[*gate] {
	return func(yield func(*gate) bool) {
		datagrams := n.queue.Lane() == queue.Datagrams
		for n := n; n != nil; n = n.parent {
			if n.bytes != nil && !yield(n.bytes) || datagrams && n.packets != nil && !yield(n.packets) {
				return
			}
		}
	}
}

func (n *node) root() *node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// rested reports whether the node's buckets are as good as new.
func (n *node) rested(now time.Time) bool {
	for _, g := range [...]*gate{n.bytes, n.packets} {
		if g != nil && g.tokens(now) < float64(g.burst) {
			return false
		}
	}
	return true
}
