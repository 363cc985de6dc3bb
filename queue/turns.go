package queue

import (
	"math"

	"github.com/weir/weir/internal/minheap"
)

// Next returns the leaf in or below q whose turn it is, or nil if every entry
// stands behind a pause.
func (q *Queue[O, T]) Next() *Queue[O, T] { return q.NextIn(AllLanes &^ q.paused) }

// NextIn is like Next for the given lanes, whether or not q itself is paused.
func (q *Queue[O, T]) NextIn(lanes Lanes) *Queue[O, T] {
	for q.entries.Len() == 0 {
		first := q.first(lanes)
		if first == nil {
			return nil
		}
		q = first.Value
		lanes &^= q.paused
	}
	if !lanes.Has(q.lane) {
		return nil
	}
	return q
}

// Pause keeps the given lanes of q, and no others, from taking turns.
func (q *Queue[O, T]) Pause(lanes Lanes) {
	q.paused = lanes
	q.refresh()
}

// Promote puts q ahead of all siblings that are not promoted, and of those with
// a higher rank. The parent must share by [Fair].
func (q *Queue[O, T]) Promote(rank int64) {
	q.promoted, q.rank = true, rank
	q.refresh()
}

// Demote returns q to its place by the service that it has had.
func (q *Queue[O, T]) Demote() {
	q.promoted = false
	q.refresh()
}

// Served counts cost against the turns of q and its ancestors below top, whether
// or not it went through a FIFO. A negative cost takes service back.
//
// This is start-time fair queueing. Unlike a ring with deficits, it needs no
// quantum that suits both a 60-byte datagram and a megabyte of a stream.
func (q *Queue[O, T]) Served(cost int, top *Queue[O, T]) {
	for ; q != top; q = q.parent {
		p, weight, weighed := q.parent, q.weight(), cost
		if weight > 1 {
			weighed, q.rest = (q.rest+cost)/weight, (q.rest+cost)%weight
		}
		q.join()
		weights := p.weights - q.counted + weight // with q's, even if it does not wait
		q.served += int64(weighed)
		q.placeInTurns()

		// The clock moves with every byte, or a run of newcomers, who start at
		// the clock, would keep the others waiting for ever.
		p.clock = max(p.clock, min(p.clock+int64(weighed*weight/weights), q.served))
		if first := p.first(AllLanes); first != nil && !first.Value.promoted {
			p.clock = max(p.clock, first.Value.served)
		}
		q.owed = p.clock - q.served
	}
}

func (q *Queue[O, T]) weight() int { return max(1, q.rules.Weight) }

// join limits what q can catch up on, if it has been out of the turns.
func (q *Queue[O, T]) join() {
	if q.counted > 0 {
		return
	}
	p := q.parent
	rivals := p.turns[Streams].Len() + p.turns[Datagrams].Len() + 1
	q.served = max(q.served, p.clock-max(q.owed, int64(p.slack()/(rivals*q.weight()))))
}

func (q *Queue[O, T]) slack() int {
	for q.rules.Slack == 0 && q.parent != nil {
		q = q.parent
	}
	return q.rules.Slack
}

// Quiet reports whether a leaf is empty and, like its ancestors, promoted or less
// than lead ahead of its fair share. Under [InOrder] no leaf is.
func (q *Queue[O, T]) Quiet(lead int) bool {
	if q.count > 0 {
		return false
	}
	for ; q.parent != nil; q = q.parent {
		p, allowed := q.parent, lead
		if q.count > 0 {
			allowed += p.slack() // its busy leaves are ahead after each turn
		}
		if p.rules.Sharing == InOrder || !q.promoted && q.served-p.clock > int64((allowed-1)/q.weight()) {
			return false
		}
	}
	return true
}

// first returns the child that is first to go in any of the lanes, or nil.
func (q *Queue[O, T]) first(lanes Lanes) (first *minheap.Slot[*Queue[O, T]]) {
	for l := range laneCount {
		if s := q.turns[l].Min(); s != nil && lanes.Has(l) && (first == nil || s.Key() < first.Key()) {
			first = s
		}
	}
	return first
}

func (q *Queue[O, T]) placeInTurns() {
	for l := range laneCount {
		turns, slot := &q.parent.turns[l], &q.turn[l]
		below := q.turns[l].Min()
		own := q.lane == l && q.entries.Len() > 0
		switch {
		case q.paused.Has(l), below == nil && !own:
			turns.Remove(slot)
		case q.promoted:
			q.join()
			turns.Put(slot, math.MinInt64/2+q.rank)
		case q.parent.rules.Sharing == Fair:
			q.join()
			turns.Put(slot, q.served)
		case own:
			turns.Put(slot, q.entries.Oldest().Order)
		default:
			turns.Put(slot, below.Key())
		}
	}
	q.recount()
}

// recount keeps the parent's sum of weights.
func (q *Queue[O, T]) recount() {
	q.parent.weights -= q.counted
	q.counted = 0
	if q.turn[Streams].InHeap() || q.turn[Datagrams].InHeap() {
		q.counted = q.weight()
	}
	q.parent.weights += q.counted
}
