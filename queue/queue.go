// Package queue holds the data structures of a shaper. The main one is [Queue], a tree
// of bounded FIFOs with hierarchical fair queueing.
//
//	var root, a, b queue.Queue[string, string]
//	root.Init("root", nil, queue.Datagrams)
//	a.Init("a", &root, queue.Datagrams)
//	b.Init("b", &root, queue.Datagrams)
//
//	a.Push(queue.Entry[string]{Item: "hello", Load: queue.Load{Bytes: 5, Packets: 1}})
//	for leaf := root.Next(); leaf != nil; leaf = root.Next() {
//		entry := leaf.Pop()
//		leaf.Charge(entry.Load.Bytes, &root)
//	}
//
// The files are:
//
//   - queue.go: the tree, and adding and removing entries.
//   - rules.go: the settings of a node.
//   - fairqueue.go: which leaf is served next, by start-time fair queueing.
//   - drop.go: which leaf loses an entry on overflow, by longest-queue drop.
//   - fifo.go: the ring buffer in each leaf.
//   - memory.go: a bound on the memory of many queues, divided by a dynamic threshold.
//
// The package reads no clock and starts no goroutine. Only [Memory] and [Account] are
// safe for concurrent use.
package queue

import "github.com/weir/weir/internal/minheap"

// An Entry is one item in a leaf.
type Entry[T any] struct {
	Item T
	// Load counts against the bounds. An entry with a zero Load is never dropped.
	Load Load
	// Order is a sequence number. Under [InOrder], the leaf whose oldest entry has the
	// lowest Order is served first.
	Order int64
}

// A Queue is a node in a tree. A leaf is a FIFO of entries. An inner node bounds the
// total load of its subtree, and serves its children according to its [Sharing].
//
// A parent holds no reference to an empty child, so an empty child needs no removal.
// A Queue must not be copied after Init.
type Queue[O, T any] struct {
	// Owner is the caller's object that the queue belongs to.
	Owner O

	parent  *Queue[O, T]
	rules   Rules
	kind    Kind
	paused  Kinds
	entries FIFO[Entry[T]]

	// These totals cover the whole subtree.
	load   Load
	count  int // entries
	leaves int // leaves that are not empty

	// The active set of a kind holds the children that have an entry of that kind which is
	// not paused. The child to serve next comes first.
	active       [kindCount]minheap.Heap[*Queue[O, T]]
	activeWeight int // the sum of the weights of the active children
	// The backlog holds the children that have a load. The child to drop from comes first.
	backlog minheap.Heap[*Queue[O, T]]

	// These fields are the queue's part of the three fields above in its parent.
	activeSlot    [kindCount]minheap.Slot[*Queue[O, T]]
	countedWeight int // zero while the queue is not active
	backlogSlot   minheap.Slot[*Queue[O, T]]

	// These fields are the state of start-time fair queueing, which fairqueue.go explains.
	virtualTime int64 // the clock for the queue's children
	startTag    int64 // the queue's position on its parent's clock
	lag         int64 // how far startTag was behind the parent's clock after the last Charge
	remainder   int   // the cost left over from the last division by the weight

	// A promoted queue has strict priority over its siblings. See [Queue.Promote].
	promoted bool
	rank     int64
}

// Init makes q an unbounded child of parent, or a root if parent is nil. If q is used
// as a leaf, kind is the kind of its entries.
func (q *Queue[O, T]) Init(owner O, parent *Queue[O, T], kind Kind) {
	*q = Queue[O, T]{Owner: owner, parent: parent, kind: kind, rules: Rules{Bound: Unbounded}}
	q.backlogSlot.Value = q
	for k := range kindCount {
		q.activeSlot[k].Value = q
	}
	if parent != nil {
		q.startTag = parent.virtualTime
	}
}

// Move makes q and its subtree a child of parent, or a root if parent is nil. Move drops
// nothing, so the caller should then check [Queue.Victim].
func (q *Queue[O, T]) Move(parent *Queue[O, T]) {
	if old := q.parent; old != nil {
		for k := range kindCount {
			old.active[k].Remove(&q.activeSlot[k])
		}
		q.updateActiveWeight()
		old.backlog.Remove(&q.backlogSlot)
		old.addToTotals(q.load, q.count, q.leaves, -1)
	}
	q.parent = parent
	if parent != nil {
		q.startTag = parent.virtualTime
		q.updateHeaps()
		parent.addToTotals(q.load, q.count, q.leaves, +1)
	}
}

// SetRules replaces the rules of q. To change the [Sharing] of a tree, set every node,
// parents first. SetRules drops nothing, so the caller should then check [Queue.Victim].
func (q *Queue[O, T]) SetRules(r Rules) {
	q.rules = r
	q.updateHeaps()
}

// Kind returns the kind of a leaf's entries.
func (q *Queue[O, T]) Kind() Kind { return q.kind }

// Len returns the number of entries in the subtree of q.
func (q *Queue[O, T]) Len() int { return q.count }

// Load returns the total load of the entries in the subtree of q.
func (q *Queue[O, T]) Load() Load { return q.load }

// Leaves returns the number of leaves in the subtree of q that are not empty.
func (q *Queue[O, T]) Leaves() int { return q.leaves }

// Oldest returns the oldest item of a leaf, which must not be empty.
func (q *Queue[O, T]) Oldest() *T { return &q.entries.Oldest().Item }

// Newest returns the newest item of a leaf, which must not be empty.
func (q *Queue[O, T]) Newest() *T { return &q.entries.Newest().Item }

// Push adds e to a leaf, even if that exceeds a bound. The caller should then drop from
// [Queue.Victim] until Victim returns nil.
func (q *Queue[O, T]) Push(e Entry[T]) {
	q.entries.Push(e)
	q.addToTotals(e.Load, 1, oneIf(q.entries.Len() == 1), +1)
}

// Pop removes and returns the oldest entry of a leaf, which must not be empty.
func (q *Queue[O, T]) Pop() Entry[T] { return q.subtract(q.entries.PopOldest()) }

// PopNewest removes and returns the newest entry of a leaf, which must not be empty.
func (q *Queue[O, T]) PopNewest() Entry[T] { return q.subtract(q.entries.PopNewest()) }

// subtract takes an entry that has just been removed off the totals, and returns the entry.
func (q *Queue[O, T]) subtract(e Entry[T]) Entry[T] {
	q.addToTotals(e.Load, 1, oneIf(q.entries.Len() == 0), -1)
	return e
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// addToTotals adds to the totals of q and its ancestors, or subtracts if sign is -1.
func (q *Queue[O, T]) addToTotals(l Load, count, leaves, sign int) {
	for n := q; n != nil; n = n.parent {
		n.load.Bytes += sign * l.Bytes
		n.load.Packets += sign * l.Packets
		n.count += sign * count
		n.leaves += sign * leaves
	}
	q.updateHeaps()
}

// updateHeaps moves q and each ancestor to the right place in its parent's active sets
// and backlog.
func (q *Queue[O, T]) updateHeaps() {
	for ; q.parent != nil; q = q.parent {
		q.updateActive()
		q.updateBacklog()
	}
}
