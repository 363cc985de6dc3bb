package shaper

import (
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/queue"
)

// This file decides which data passes, and when. New data first tries the fast path,
// tryPass. If that fails, enqueue adds the data to its flow's FIFO, and serveTree releases
// the data later.
//
// The fast path is fair because of one invariant: once a tree has been served, every
// queued item is below a throttled bucket or in a paused flow. So a flow with no throttled
// bucket above it overtakes no data that could have been sent.

// An item is an entry in a flow's FIFO. It is either a datagram, or a stream's claim for
// bytes that the stream's user still holds.
type item struct {
	size   int
	data   []byte         // the datagram
	buffer *buffer.Buffer // the owner of data, or nil while data belongs to the caller of Offer

	queuedAt  time.Duration
	remainder bool // whether the item is the rest of a claim that has just been partly granted
}

// tryPass charges for up to size bytes of a leaf with an empty queue, if those bytes need
// not wait. A datagram is granted whole or not at all.
func (l *leaf) tryPass(now time.Time, size int) (granted int, ok bool) {
	kind := l.queue.Kind()
	granted, ok = size, !l.paused()
	l.shaper.updateGuarantee(now)
	l.client.ensureLease(now)
	// The loop must visit every bucket, even after one has refused, because calling tokens
	// trims an idle bucket to its burst before data starts to wait.
	for b := range l.pathBuckets() {
		tokens := b.tokens(now)
		switch {
		case b.throttled():
			// Sparse-flow priority, as in fq_codel: a flow under its fair share may overdraw
			// the bucket by one MTU.
			ok = ok && b.canOverdraw(size, tokens) && l.queue.Sparse(mtu)
		case tokens < float64(b.threshold(now, kind, size)):
			ok = false
		case kind == queue.Streams:
			granted = min(granted, int(tokens))
		}
	}
	if !ok {
		return 0, false
	}
	l.charge(now, granted)
	l.countWait(now, never)
	return granted, true
}

// charge accounts for size bytes of a leaf in the buckets on its path, in fair queueing,
// and in the counters. A negative size is a refund.
func (l *leaf) charge(now time.Time, size int) {
	l.countBytes(now, size)
	var byteRate, packetRate float64 // of the buckets nearest to the root
	for b := range l.pathBuckets() {
		b.charge(now, b.cost(size))
		if b.lease != nil {
			b.lease.bytes += int64(size)
		}
		if b.countsBytes() {
			byteRate = b.rate
		} else {
			packetRate = b.rate
		}
	}
	// The cost in fair queueing follows dominant resource fairness: a datagram is charged
	// for the byte rate or the packet rate, whichever it uses the larger fraction of.
	cost := size
	switch {
	case packetRate == 0 && byteRate == 0:
		return // An unlimited flow competes with no other flow.
	case packetRate > 0 && byteRate > 0:
		cost = max(size, clamp(byteRate/packetRate), minDatagramLoad)
	case packetRate > 0:
		cost = mtu
	case l.queue.Kind() == queue.Datagrams:
		cost = max(size, 1)
	}
	l.queue.Charge(cost, &l.shaper.queue)
	l.shaper.chargeLink(now, size)
}

// enqueue adds an item to a leaf, serves the data that can pass, and drops the data that
// does not fit.
func (l *leaf) enqueue(now time.Time, it item, load queue.Load) {
	it.queuedAt = l.sched.elapsed(now)
	l.push(it, load)
	if l.queue.Len() == 1 {
		// A throttled bucket planned its wait before this flow was active. The plan must be
		// made again if this item is now next and needs fewer tokens, or if this item is a
		// datagram, which must not wait through a long round.
		for b := range l.pathBuckets() {
			if !b.throttled() {
				continue
			}
			needsLess := it.size < b.target && b.node.queue.NextOf(b.kinds) == &l.queue
			endsLongRound := load.Packets > 0 && b.target > max(b.tokensPerWakeup(), b.burst)
			if needsLess || endsLongRound {
				b.unthrottle(now)
			}
		}
		l.serveTree(now)
	}
	l.dropExcess()
}

func (l *leaf) push(it item, load queue.Load) {
	l.sched.sequence++
	l.queue.Push(it, load, l.sched.sequence)
}

// serveTree serves the whole tree that n belongs to, in fair-queueing order, until every
// item is below a throttled bucket or in a paused flow. If that would exceed
// maxServedPerLock, the next dispatch continues the work.
func (n *node) serveTree(now time.Time) {
	root, sched := n.root(), n.sched
	if root.link != nil {
		root.link.promoteDue(now)
	}
	for next := root.queue.Next(); next != nil; next = root.queue.Next() {
		sched.served++
		if sched.served > maxServedPerLock {
			root.markDirty()
			break
		}
		next.Owner.serveOldest(now)
	}

	// A stream that was granted bytes loses the rest of its claim. The stream claims again
	// after writing, so a stream whose receiver has stalled takes no more tokens.
	for _, stream := range sched.granted {
		stream.removeClaim()
		sched.ready = append(sched.ready, stream)
	}
	clear(sched.granted)
	sched.granted = sched.granted[:0]
}

// serveOldest grants a leaf its oldest datagram, or up to two quanta of its claim. If a
// bucket on the path has too few tokens, the lowest such bucket is throttled instead.
func (l *leaf) serveOldest(now time.Time) {
	kind, size := l.queue.Kind(), l.queue.Oldest().size
	granted := size
	l.client.ensureLease(now)
	for b := range l.pathBuckets() {
		tokens := b.tokens(now)
		if tokens < float64(b.threshold(now, kind, size)) {
			b.throttle(now, kind, size)
			return
		}
		if kind == queue.Streams {
			granted = min(granted, int(tokens), 2*b.quantum())
		}
	}
	l.charge(now, granted)
	if it := l.queue.Oldest(); !it.remainder {
		l.countWait(now, it.queuedAt)
	}
	l.queue.Owner.grant(granted)
}

// dropExcess drops items until the queues of n and its ancestors are within their bounds.
func (n *node) dropExcess() { n.queue.DropExcess(flow.overflowed) }

// afterRemoval must be called when an item has left a leaf without being served. If the
// leaf is now empty, afterRemoval cancels the waits on its path that no other flow needs.
func (n *node) afterRemoval() {
	if n.queue.Len() > 0 {
		return
	}
	for ; n != nil; n = n.parent {
		n.cancelUnneededWaits()
	}
}

// cancelUnneededWaits cancels the wait of each of the node's own buckets that is throttled
// although no data waits for it.
func (n *node) cancelUnneededWaits() {
	for _, b := range n.ownBuckets() {
		if b.throttled() && n.queue.NextOf(b.kinds) == nil {
			b.cancelWait()
		}
	}
}
