// Package queue holds the data structures of a shaper. A program that uses weir as a library
// needs only [Memory], which bounds the data that its shapers and listeners hold.
//
// The rest of the package serves weir's own packages. The main type is [Queue], a tree of
// bounded FIFOs with hierarchical fair queueing.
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

// An entry is one item in a leaf, with the arguments of the [Queue.Push] that added the item.
type entry[T any] struct {
	item  T
	load  Load
	order int64
}

// A Queue is a node in a tree. A leaf is a FIFO of entries. An inner node bounds the
// total load of its subtree, and serves its children according to its [Rules].
//
// A parent holds no reference to an empty child, so an empty child needs no removal.
// A Queue must not be copied after Init.
type Queue[O, T any] struct {
	// Owner is the caller's object that the queue belongs to.
	Owner O

	parent  *Queue[O, T]
	rules   Rules
	kind    Kind
	paused  Kind
	entries FIFO[entry[T]]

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

	// These fields are this queue's entries in its parent's heaps and sum of weights.
	activeSlot    [kindCount]minheap.Slot[*Queue[O, T]]
	countedWeight int // zero while the queue is not active
	backlogSlot   minheap.Slot[*Queue[O, T]]

	// These fields are the state of start-time fair queueing, which fairqueue.go explains.
	virtualTime int64 // the clock for the queue's children
	startTag    int64 // the queue's position on its parent's clock
	lag         int64 // how far startTag was behind the parent's clock after the last Charge
	remainder   int   // the cost left over from the last division by the weight

	// A promoted queue has strict priority over its siblings. See [Queue.SetPromoted].
	promoted bool
	rank     int64
}

// Init makes q a child of parent, or a root if parent is nil. If q is used as a leaf, kind is
// the one kind of its entries. The bound of q is zero until [Queue.SetRules] is called.
func (q *Queue[O, T]) Init(owner O, parent *Queue[O, T], kind Kind) {
	*q = Queue[O, T]{Owner: owner, parent: parent, kind: kind}
	q.backlogSlot.Value = q
	for i := range kindCount {
		q.activeSlot[i].Value = q
	}
	if parent != nil {
		q.startTag = parent.virtualTime
	}
}

// Move makes q and its subtree a child of parent, or a root if parent is nil. Move drops
// nothing, so the caller should then call [Queue.DropExcess].
func (q *Queue[O, T]) Move(parent *Queue[O, T]) {
	if old := q.parent; old != nil {
		for i := range kindCount {
			old.active[i].Remove(&q.activeSlot[i])
		}
		q.updateActiveWeight()
		old.backlog.Remove(&q.backlogSlot)
		old.addToTotals(-q.load.Bytes, -q.load.Packets, -q.count, -q.leaves)
	}
	q.parent = parent
	if parent != nil {
		q.startTag = parent.virtualTime
		q.updateHeaps()
		parent.addToTotals(q.load.Bytes, q.load.Packets, q.count, q.leaves)
	}
}

// SetRules replaces the rules of q. To change [Rules.InOrder] in a tree, set every node,
// parents first. SetRules drops nothing, so the caller should then call [Queue.DropExcess].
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
func (q *Queue[O, T]) Oldest() *T { return &q.entries.Oldest().item }

// Newest returns the newest item of a leaf, which must not be empty.
func (q *Queue[O, T]) Newest() *T { return &q.entries.Newest().item }

// Push adds item to a leaf, even if that exceeds a bound, so the caller should then call
// [Queue.DropExcess]. load counts against the bounds, and an item with a zero load is never
// dropped. order is a sequence number: under [Rules.InOrder], the leaf whose oldest item has
// the lowest order is served first.
func (q *Queue[O, T]) Push(item T, load Load, order int64) {
	q.entries.Push(entry[T]{item, load, order})
	q.addToTotals(load.Bytes, load.Packets, 1, q.leavesChange())
}

// Pop removes and returns the oldest item of a leaf, which must not be empty.
func (q *Queue[O, T]) Pop() T { return q.subtract(q.entries.PopOldest()) }

// PopNewest removes and returns the newest item of a leaf, which must not be empty.
func (q *Queue[O, T]) PopNewest() T { return q.subtract(q.entries.popNewest()) }

// subtract takes an entry that has just been removed off the totals, and returns its item.
func (q *Queue[O, T]) subtract(e entry[T]) T {
	q.addToTotals(-e.load.Bytes, -e.load.Packets, -1, q.leavesChange())
	return e.item
}

// leavesChange returns +1 if a leaf has just received its first entry, -1 if the leaf has
// just lost its last entry, and otherwise 0.
func (q *Queue[O, T]) leavesChange() int { return min(1, q.entries.Len()) - q.leaves }

// addToTotals adds the given amounts, which may be negative, to the totals of q and its ancestors.
func (q *Queue[O, T]) addToTotals(bytes, packets, count, leaves int) {
	for n := q; n != nil; n = n.parent {
		n.load.Bytes += bytes
		n.load.Packets += packets
		n.count += count
		n.leaves += leaves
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
