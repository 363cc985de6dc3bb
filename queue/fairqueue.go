package queue

import (
	"math"

	"github.com/weir/weir/internal/minheap"
)

// This file implements start-time fair queueing (Goyal, Vin and Cheng, 1996) at each
// inner node of the tree.
//
// Each child has a start tag, which advances by the cost of its traffic divided by its
// weight. The active child with the lowest start tag is served next. The parent's virtual
// time is the start tag that a child would have if it were always active. A child that
// becomes active starts near the virtual time, so being idle earns little credit.
//
// Deficit round robin would be simpler, but needs one quantum that suits both a 60-byte
// datagram and a megabyte of a stream.

// Next returns the leaf in the subtree of q that should be served next. It returns nil
// if there are no entries, or if all of them are paused.
func (q *Queue[O, T]) Next() *Queue[O, T] { return q.NextOf(AllKinds &^ q.paused) }

// NextOf is like Next, but considers only the given kinds, and ignores a pause of q itself.
func (q *Queue[O, T]) NextOf(kinds Kind) *Queue[O, T] {
	for q.entries.Len() == 0 {
		first := q.firstActive(kinds)
		if first == nil {
			return nil
		}
		q = first.Value
		kinds &^= q.paused
	}
	if !kinds.has(q.kind) {
		return nil
	}
	return q
}

// Pause stops the given kinds of traffic in the subtree of q from being served, and
// resumes the other kinds.
func (q *Queue[O, T]) Pause(kinds Kind) {
	q.paused = kinds
	q.updateHeaps()
}

// SetPromoted gives q strict priority over the siblings that are not promoted, or takes
// that priority away. Among promoted siblings, the lowest rank is served first. The parent
// must not use [Rules.InOrder].
func (q *Queue[O, T]) SetPromoted(promoted bool, rank int64) {
	q.promoted, q.rank = promoted, rank
	q.updateHeaps()
}

// Charge records that q has received service of the given cost. It advances the start
// tags of q and its ancestors, up to but not including top. Traffic that was sent without
// being queued should be charged too. A negative cost is a refund.
func (q *Queue[O, T]) Charge(cost int, top *Queue[O, T]) {
	for ; q != top; q = q.parent {
		parent, weight := q.parent, q.weight()
		advance := cost
		if weight > 1 {
			advance, q.remainder = (q.remainder+cost)/weight, (q.remainder+cost)%weight
		}
		q.limitCatchUp()
		totalWeight := parent.activeWeight - q.countedWeight + weight // q counts even if inactive.
		q.startTag += int64(advance)
		q.updateActive()

		// The virtual time advances with every charge. New children start at the virtual
		// time, so otherwise a succession of them could starve the existing children.
		advanced := parent.virtualTime + int64(advance*weight/totalWeight)
		parent.virtualTime = max(parent.virtualTime, min(advanced, q.startTag))
		if first := parent.firstActive(AllKinds); first != nil && !first.Value.promoted {
			parent.virtualTime = max(parent.virtualTime, first.Value.startTag)
		}
		q.lag = parent.virtualTime - q.startTag
	}
}

func (q *Queue[O, T]) weight() int { return max(1, q.rules.Weight) }

// limitCatchUp moves the start tag of an inactive queue up towards the virtual time. The
// queue keeps the lag that it had when last served, or its part of [Rules.CatchUp] if
// that is more.
func (q *Queue[O, T]) limitCatchUp() {
	if q.countedWeight > 0 {
		return
	}
	parent := q.parent
	competitors := parent.active[streamsIndex].Len() + parent.active[datagramsIndex].Len() + 1
	allowed := int64(parent.catchUp() / (competitors * q.weight()))
	q.startTag = max(q.startTag, parent.virtualTime-max(q.lag, allowed))
}

// catchUp returns the [Rules.CatchUp] that q has or inherits.
func (q *Queue[O, T]) catchUp() int {
	for q.rules.CatchUp == 0 && q.parent != nil {
		q = q.parent
	}
	return q.rules.CatchUp
}

// Sparse reports whether a leaf is a sparse flow, in the sense of fq_codel. The leaf must
// be empty, and the leaf and each ancestor must either be promoted or be less than margin
// ahead of its fair share. Under [Rules.InOrder], no leaf is sparse.
func (q *Queue[O, T]) Sparse(margin int) bool {
	if q.count > 0 {
		return false
	}
	for ; q.parent != nil; q = q.parent {
		parent, allowed := q.parent, margin
		if q.count > 0 {
			// An ancestor with other, busy leaves runs ahead each time one of them is served.
			allowed += parent.catchUp()
		}
		ahead := q.startTag-parent.virtualTime > int64((allowed-1)/q.weight())
		if parent.rules.InOrder || ahead && !q.promoted {
			return false
		}
	}
	return true
}

// firstActive returns the slot of the child to serve next among the given kinds, or nil.
func (q *Queue[O, T]) firstActive(kinds Kind) (first *minheap.Slot[*Queue[O, T]]) {
	for i := range kindCount {
		if s := q.active[i].Min(); s != nil && kinds.has(1<<i) && (first == nil || s.Key() < first.Key()) {
			first = s
		}
	}
	return first
}

// updateActive adds q to its parent's active sets, moves q within them, or removes q.
func (q *Queue[O, T]) updateActive() {
	for i := range kindCount {
		active, slot := &q.parent.active[i], &q.activeSlot[i]
		kind, firstChild := Kind(1<<i), q.active[i].Min()
		hasEntries := q.kind == kind && q.entries.Len() > 0
		switch {
		case q.paused.has(kind), firstChild == nil && !hasEntries:
			active.Remove(slot)
		case q.promoted:
			q.limitCatchUp()
			active.Put(slot, math.MinInt64/2+q.rank) // This key is below every start tag.
		case !q.parent.rules.InOrder:
			q.limitCatchUp()
			active.Put(slot, q.startTag)
		case hasEntries:
			active.Put(slot, q.entries.Oldest().order)
		default:
			active.Put(slot, firstChild.Key())
		}
	}
	q.updateActiveWeight()
}

// updateActiveWeight makes the parent's activeWeight include q only while q is active.
func (q *Queue[O, T]) updateActiveWeight() {
	q.parent.activeWeight -= q.countedWeight
	q.countedWeight = 0
	if q.activeSlot[streamsIndex].InHeap() || q.activeSlot[datagramsIndex].InHeap() {
		q.countedWeight = q.weight()
	}
	q.parent.activeWeight += q.countedWeight
}
