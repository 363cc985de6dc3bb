// Package queue holds the data structures of a shaper: a tree of bounded FIFOs
// that are served in turn.
//
//	var link, a, b queue.Queue[string, string]
//	link.Init("link", nil, queue.Datagrams)
//	a.Init("a", &link, queue.Datagrams)
//	b.Init("b", &link, queue.Datagrams)
//
//	a.Push(queue.Entry[string]{Item: "hello", Load: queue.Load{Bytes: 5, Packets: 1}})
//	for q := link.Next(); q != nil; q = link.Next() {
//		q.Served(q.Pop().Load.Bytes, &link)
//	}
//
// The package has no clock and starts no goroutine. Only [Memory] is safe for
// concurrent use.
package queue

import "github.com/weir/weir/internal/minheap"

// An Entry is one item in a FIFO.
type Entry[T any] struct {
	Item T
	// Load counts against the bounds. An entry without one is never dropped.
	Load Load
	// Order places the entry among those of other FIFOs under [InOrder].
	Order int64
}

// A Queue is a node in a tree. A leaf is a FIFO of entries; any other node
// bounds all that lies below it, and serves its children by its [Sharing].
//
// An empty child is not referred to by its parent, and needs no removal.
// A Queue must not be copied after Init.
type Queue[O, T any] struct {
	// Owner is the caller's way back from a queue to what it stands for.
	Owner O

	parent *Queue[O, T]
	rules  Rules
	lane   Lane
	paused Lanes
	// promoted puts it ahead of its siblings, by rank.
	promoted bool
	rank     int64

	entries FIFO[Entry[T]]

	// Sums over this queue and all below it.
	load          Load
	count, leaves int

	turns   [laneCount]minheap.Heap[*Queue[O, T]] // children that may go, first to go first
	turn    [laneCount]minheap.Slot[*Queue[O, T]] // this queue in its parent's turns
	weights int                                   // of the children in those turns
	counted int                                   // this queue's part of its parent's weights
	holders minheap.Heap[*Queue[O, T]]            // children with a load, first to give way first
	holder  minheap.Slot[*Queue[O, T]]            // this queue in its parent's holders

	served int64 // the service that this queue has had for its weight, on its parent's clock
	owed   int64 // how far that was behind after its last turn, which stepping out does not forfeit
	rest   int   // of the division by its weight
	clock  int64 // the service that a child which always waited would have had
}

// Init makes q an unbounded child of parent, or a root if that is nil. If q is
// used as a leaf, its entries travel in the given lane.
func (q *Queue[O, T]) Init(owner O, parent *Queue[O, T], lane Lane) {
	*q = Queue[O, T]{Owner: owner, parent: parent, lane: lane, rules: Rules{Bound: Unbounded}}
	q.holder.Value = q
	for l := range q.turn {
		q.turn[l].Value = q
	}
	if parent != nil {
		q.served = parent.clock
	}
}

// Move makes q, with all that is below it, a child of parent, or a root if that
// is nil. The entries stay: see [Queue.Victim].
func (q *Queue[O, T]) Move(parent *Queue[O, T]) {
	if old := q.parent; old != nil {
		for l := range q.turn {
			old.turns[l].Remove(&q.turn[l])
		}
		q.recount()
		old.holders.Remove(&q.holder)
		old.account(q.load, q.count, q.leaves, -1)
	}
	q.parent = parent
	if parent != nil {
		q.served = parent.clock
		q.refresh()
		parent.account(q.load, q.count, q.leaves, +1)
	}
}

// SetRules replaces the rules. To change the [Sharing] of a tree, set every
// node, parents first. The entries stay: see [Queue.Victim].
func (q *Queue[O, T]) SetRules(r Rules) {
	q.rules = r
	q.refresh()
}

// Lane returns the lane of a leaf.
func (q *Queue[O, T]) Lane() Lane { return q.lane }

// Len returns the number of entries in and below q.
func (q *Queue[O, T]) Len() int { return q.count }

// Load returns the room that they take.
func (q *Queue[O, T]) Load() Load { return q.load }

// Leaves returns the number of FIFOs in and below q that are not empty.
func (q *Queue[O, T]) Leaves() int { return q.leaves }

// Oldest returns the oldest item of a leaf that is not empty.
func (q *Queue[O, T]) Oldest() *T { return &q.entries.Oldest().Item }

// Newest returns the newest item of a leaf that is not empty.
func (q *Queue[O, T]) Newest() *T { return &q.entries.Newest().Item }

// Push adds e to a leaf, even beyond the bounds. The caller then drops from
// [Queue.Victim] until there is none.
func (q *Queue[O, T]) Push(e Entry[T]) {
	q.entries.Push(e)
	q.account(e.Load, 1, oneIf(q.entries.Len() == 1), +1)
}

// Pop removes the oldest entry of a leaf that is not empty.
func (q *Queue[O, T]) Pop() Entry[T] { return q.removed(q.entries.PopOldest()) }

// PopNewest removes the newest entry of a leaf that is not empty.
func (q *Queue[O, T]) PopNewest() Entry[T] { return q.removed(q.entries.PopNewest()) }

func (q *Queue[O, T]) removed(e Entry[T]) Entry[T] {
	q.account(e.Load, 1, oneIf(q.entries.Len() == 0), -1)
	return e
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// account adds to the sums from q upward, or with a sign of -1 takes from them.
func (q *Queue[O, T]) account(l Load, count, leaves, sign int) {
	for n := q; n != nil; n = n.parent {
		n.load.Bytes += sign * l.Bytes
		n.load.Packets += sign * l.Packets
		n.count += sign * count
		n.leaves += sign * leaves
	}
	q.refresh()
}

// refresh puts q and its ancestors where they now belong in their parents.
func (q *Queue[O, T]) refresh() {
	for ; q.parent != nil; q = q.parent {
		q.placeInTurns()
		q.placeInHolders()
	}
}
