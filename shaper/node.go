package shaper

import (
	"iter"
	"time"

	"github.com/weir/weir/queue"
)

// A node is a link, a shaper, a client or a flow in the tree. The scheduler's lock
// guards all of its fields.
type node struct {
	sched  *Scheduler
	parent *node
	level  *level
	queue  queue.Queue[flow, item] // Only a leaf's queue has an owner.

	byteBucket   *bucket // nil if the node has no byte rate
	packetBucket *bucket // nil if the node has no packet rate

	link     *Link     // set only for a link
	counters *counters // set only for a shaper or a link

	held  bool // whether [Flow.Hold] has paused the node
	dirty bool // whether the node is in Scheduler.dirty
}

// initRoot initializes the node of a shaper or a link, which has no parent at first.
func (n *node) initRoot(s *Scheduler) {
	n.sched, n.counters = s, new(counters)
	n.queue.Init(nil, nil, queue.Streams)
}

// initChild initializes the node of a client or a flow. owner and kind matter only for a flow.
func (n *node) initChild(parent *node, owner flow, kind queue.Kind) {
	n.sched, n.parent = parent.sched, parent
	n.queue.Init(owner, &parent.queue, kind)
}

// moveTo makes n, with all of its queued data, a child of parent, or a root if parent is nil.
func (n *node) moveTo(parent *node) {
	n.parent = parent
	if parent == nil {
		n.queue.Move(nil)
	} else {
		n.queue.Move(&parent.queue)
	}
}

func (n *node) root() *node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// ownBuckets returns the node's two buckets. Either may be nil.
func (n *node) ownBuckets() [2]*bucket { return [...]*bucket{n.byteBucket, n.packetBucket} }

// pathBuckets yields the buckets that limit a leaf, from the leaf's own up to the root's.
func (n *node) pathBuckets() iter.Seq[*bucket] {
	return func(yield func(*bucket) bool) {
		datagrams := n.queue.Kind() == queue.Datagrams
		for n := n; n != nil; n = n.parent {
			if n.byteBucket != nil && !yield(n.byteBucket) {
				return
			}
			if datagrams && n.packetBucket != nil && !yield(n.packetBucket) {
				return
			}
		}
	}
}

// bucketsFull reports whether each of the node's own buckets holds its whole burst.
func (n *node) bucketsFull(now time.Time) bool {
	for _, b := range n.ownBuckets() {
		if b != nil && b.tokens(now) < float64(b.burst) {
			return false
		}
	}
	return true
}

// flush grants the waiting streams the tokens that the node's byte bucket has accumulated
// for them. With many streams that can be up to a second of traffic, which would be lost
// if the bucket were changed or a stream were moved away. flush must not be called while
// the tree is being served.
func (n *node) flush(now time.Time) {
	if b := n.byteBucket; b.throttled() && b.target > b.tokensPerWakeup() {
		b.unthrottle(now)
		b.flushing = true
		n.serveTree(now)
		b.flushing = false
	}
}

// flushIfChanging calls flush if next has a different byte rate or burst than the
// node's current level.
func (n *node) flushIfChanging(now time.Time, next *level) {
	if n.byteBucket != nil && (n.level.Rate != next.Rate || n.level.Burst != next.Burst) {
		n.flush(now)
	}
}

// setLevel configures the node's buckets and queue.
func (n *node) setLevel(now time.Time, l *level) {
	if n.lease() != nil && (n.level.Pooled != l.Pooled || l.Rate == 0) {
		n.byteBucket.lease = nil
	}
	n.level = l
	local := n.localLimit()
	if n.byteBucket != nil && !n.byteBucket.trace.adopt(l.Trace) {
		// A bucket cannot change its trace, so the bucket is removed and made anew.
		n.setBucket(now, &n.byteBucket, queue.AllKinds, 0, 0, nil)
	}
	n.setBucket(now, &n.byteBucket, queue.AllKinds, float64(local.Rate), local.Burst, l.Trace)
	n.setBucket(now, &n.packetBucket, queue.Datagrams, float64(l.PacketRate), l.PacketBurst, nil)
	if l.aggregate {
		n.beginLease(now, Client{})
	}
	n.updatePause()
	rules := l.rules
	rules.Bound = local.Queue
	n.queue.SetRules(rules)
}

// setBucket creates or changes the bucket in field, or removes the bucket if perSecond is zero.
func (n *node) setBucket(now time.Time, field **bucket, kinds queue.Kind, perSecond float64, burst int, trace *Trace) {
	b := *field
	switch {
	case b == nil && perSecond == 0, b != nil && b.rate == perSecond && b.burst == burst:
		return
	case b == nil:
		b = newBucket(n, kinds, trace)
		*field = b
	default:
		b.tokens(now) // This discards the tokens that an idle bucket holds beyond its old burst.
		if b.throttled() {
			b.unthrottle(now)
		}
	}
	if perSecond == 0 {
		*field = nil
		return
	}
	keep := 0
	if b.busy(now) {
		keep = tokensIn(minRound, perSecond)
	}
	b.latenessLimit = maxLateness
	if n.level.Pool != nil {
		b.latenessLimit = maxPooledLateness
	}
	b.set(now, perSecond, burst, keep)
}

// paused reports whether the settings or [Flow.Hold] stop all of the node's traffic.
func (n *node) paused() bool { return n.level.paused || n.held }

// updatePause pauses in the queue exactly the kinds of traffic that cannot pass the node,
// because the node is paused or one of its buckets is throttled.
func (n *node) updatePause() {
	var kinds queue.Kind
	if n.paused() {
		kinds = queue.AllKinds
	}
	for _, b := range n.ownBuckets() {
		if b.throttled() {
			kinds |= b.kinds
		}
	}
	n.queue.Pause(kinds)
	if kinds != queue.AllKinds {
		n.markDirty()
	}
}

// markDirty asks the scheduler to serve the node's tree when it is next unlocked, if any
// data waits below the node.
func (n *node) markDirty() {
	if root := n.root(); n.queue.Len() > 0 && !root.dirty {
		root.dirty = true
		n.sched.dirty = append(n.sched.dirty, root)
	}
}
