package queue

import "github.com/weir/weir/internal/minheap"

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

// Served counts cost against the turns of a leaf and its ancestors, whether
// or not it went through the FIFO. A negative cost takes service back.
//
// This is start-time fair queueing. Unlike a ring with deficits, it needs no
// quantum that suits both a 60-byte datagram and a megabyte of a stream.
func (q *Queue[O, T]) Served(cost int) {
	for ; q.parent != nil; q = q.parent {
		p := q.parent
		rivals := q.join()
		q.served += int64(cost)
		q.placeInTurns()

		// The clock moves with every byte, or a run of newcomers, who start at
		// the clock, would keep the others waiting for ever.
		p.clock = max(p.clock, min(p.clock+int64(cost/rivals), q.served))
		if first := p.first(AllLanes); first != nil {
			p.clock = max(p.clock, first.Value.served)
		}
	}
}

// join limits what q can catch up on, if it has been out of the turns. It
// returns the number of children that take turns, with q.
func (q *Queue[O, T]) join() (rivals int) {
	p := q.parent
	rivals = p.turns[Streams].Len() + p.turns[Datagrams].Len()
	if !q.turn[Streams].InHeap() && !q.turn[Datagrams].InHeap() {
		rivals++
		q.served = max(q.served, p.clock-int64(p.rules.Slack/rivals))
	}
	return rivals
}

// Quiet reports whether a leaf is empty and, like its ancestors, less than
// lead ahead of its fair share. Under [InOrder] no leaf is.
func (q *Queue[O, T]) Quiet(lead int) bool {
	if q.count > 0 {
		return false
	}
	for ; q.parent != nil; q = q.parent {
		p, allowed := q.parent, lead
		if q.count > 0 {
			allowed += p.rules.Slack // its busy leaves are ahead after each turn
		}
		if p.rules.Sharing == InOrder || q.served-p.clock >= int64(allowed) {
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
		case q.parent.rules.Sharing == Fair:
			q.join()
			turns.Put(slot, q.served)
		case own:
			turns.Put(slot, q.entries.Oldest().Order)
		default:
			turns.Put(slot, below.Key())
		}
	}
}
