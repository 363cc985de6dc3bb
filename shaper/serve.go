package shaper

import (
	"time"

	"github.com/weir/weir/queue"
)

// This file decides who goes when. Between calls, every entry in a tree stands
// behind a shut gate or in a paused flow, so a flow with no shut gate above it passes nobody.

// pass pays for up to size bytes of an empty leaf, if they need not wait. A
// datagram is paid for whole or not at all.
func (l *leaf) pass(now time.Time, size int) (paid int, ok bool) {
	lane := l.queue.Lane()
	paid, ok = size, !l.paused && !l.held
	l.shaper.member.arrive(now)
	l.enlist(now)
	// The loop has no early end, because looking at a bucket that leaves
	// idleness is what trims it.
	for g := range l.gates() {
		tokens := g.tokens(now)
		switch {
		case g.shut():
			// A quiet flow's small message goes ahead of those that wait, on a loan.
			ok = ok && g.lends(size, tokens) && l.queue.Quiet(quantum)
		case tokens < float64(g.least(now, lane, size)):
			ok = false
		case lane == queue.Streams:
			paid = min(paid, int(tokens))
		}
	}
	if !ok {
		return 0, false
	}
	l.charge(now, paid)
	l.countWait(now, never)
	return paid, true
}

// charge takes the price of size bytes at every level above a leaf.
func (l *leaf) charge(now time.Time, size int) {
	l.countBytes(now, size)
	cost, metered := size, false
	var byteRate, packetRate float64
	for g := range l.gates() {
		g.charge(now, g.price(size))
		if g.lease != nil {
			g.lease.bytes += int64(size)
		}
		metered = true
		if g.lanes == queue.AllLanes {
			byteRate = g.rate
		} else {
			packetRate = g.rate
		}
	}
	// For fairness, a datagram counts as whichever it takes more of: the bytes
	// or the datagrams that may pass.
	switch {
	case packetRate > 0 && byteRate > 0:
		cost = max(size, clamp(byteRate/packetRate), smallestDatagram)
	case packetRate > 0:
		cost = quantum
	case l.queue.Lane() == queue.Datagrams:
		cost = max(size, 1)
	}
	if metered {
		l.queue.Served(cost, &l.shaper.root.queue)
		l.shaper.member.charge(now, size)
	}
}

// enqueue adds an item to a leaf, serves what may go, and drops what does not
// fit.
func (n *node) enqueue(now time.Time, it item, load queue.Load) {
	it.since = now.Sub(n.sched.epoch)
	n.push(it, load)
	if n.queue.Len() == 1 {
		// A gate was shut for what was next then. This item may be next now,
		// and need less; or be a datagram, which cuts a long slice short.
		for g := range n.gates() {
			if !g.shut() {
				continue
			}
			if g.node.queue.NextIn(g.lanes) == &n.queue && it.size < g.target || load.Packets > 0 && g.target > max(g.tick(), g.burst) {
				n.sched.open(now, g)
			}
		}
		n.root().serve(now)
	}
	n.trim()
}

func (n *node) push(it item, load queue.Load) {
	n.sched.arrivals++
	n.queue.Push(queue.Entry[item]{Item: it, Load: load, Order: n.sched.arrivals})
}

// trim drops until the queues from n upward fit their bounds.
func (n *node) trim() {
	for victim := n.queue.Victim(); victim != nil; victim = n.queue.Victim() {
		victim.Owner.flow.shed()
		victim.Owner.left()
	}
}

// left opens the gates that nobody waits for, after an item has left a leaf
// without being served.
func (n *node) left() {
	if n.queue.Len() > 0 {
		return
	}
	for ; n != nil; n = n.parent {
		n.abandonWaits()
	}
}

// abandonWaits opens those of n's own gates that nobody waits for.
func (n *node) abandonWaits() {
	for _, g := range [...]*gate{n.bytes, n.packets} {
		if g != nil && g.shut() && n.queue.NextIn(g.lanes) == nil {
			g.abandon()
			n.sched.unshut(g)
		}
	}
}

// serve grants turns below a root until every entry stands behind a shut gate. If
// that takes more than maxTurns, the scheduler's alarm goes on with it.
func (n *node) serve(now time.Time) {
	if n.link != nil {
		n.link.promote(now)
	}
	for next := n.queue.Next(); next != nil; next = n.queue.Next() {
		if n.sched.turns++; n.sched.turns > maxTurns {
			n.markDirty()
			break
		}
		next.Owner.flow.takeTurn(now)
	}
	n.sched.endTurns()
}

// takeTurn grants a leaf its oldest item, or a share of it, or else shuts the
// lowest gate that cannot pay.
func (l *leaf) takeTurn(now time.Time) {
	lane, size := l.queue.Lane(), l.queue.Oldest().size
	paid := size
	l.enlist(now)
	for g := range l.gates() {
		tokens := g.tokens(now)
		if tokens < float64(g.least(now, lane, size)) {
			l.sched.shut(now, g, lane, size)
			return
		}
		if lane == queue.Streams {
			paid = min(paid, int(tokens), 2*g.share())
		}
	}
	l.charge(now, paid)
	if it := l.queue.Oldest(); !it.again {
		l.countWait(now, it.since)
	}
	l.flow.grant(paid)
}
