package queue

// DropExcess removes entries until q and its ancestors are within their bounds. It calls
// dropped with each removed item and the owner of the item's leaf. dropped may change the tree.
func (q *Queue[O, T]) DropExcess(dropped func(O, T)) {
	for leaf := q.victim(); leaf != nil; leaf = q.victim() {
		if leaf.rules.DropOldest {
			dropped(leaf.Owner, leaf.Pop())
		} else {
			dropped(leaf.Owner, leaf.PopNewest())
		}
	}
}

// victim returns the leaf that must lose an entry because q or one of its ancestors exceeds
// its bound. It returns nil if no bound is exceeded.
//
// The policy is longest-queue drop: victim descends to the longest child at each level,
// so that a flood loses its own entries and a light flow loses none. Under [Rules.InOrder]
// the tree acts as one FIFO, which loses its oldest entry or the entry just pushed to q.
func (q *Queue[O, T]) victim() *Queue[O, T] {
	full := q
	for full != nil && full.withinBound() {
		full = full.parent
	}
	if full == nil {
		return nil
	}
	if q.entries.Len() > 0 && q.load != (Load{}) && !q.rules.DropOldest {
		// An entry that exceeds the bound by itself must not displace other entries.
		if full.rules.InOrder || q.entries.Newest().load.Bytes > full.rules.Bound.Bytes {
			return q
		}
	}
	for full.entries.Len() == 0 {
		full = full.backlog.Min().Value
	}
	return full
}

// withinBound reports whether the subtree of q satisfies [Rules.Bound].
func (q *Queue[O, T]) withinBound() bool {
	bound := q.rules.Bound
	if q.load.Bytes <= bound.Bytes && q.load.Packets <= bound.Packets {
		return true
	}
	// A single packet may exceed a bound that is not zero.
	for q.backlog.Len() == 1 {
		q = q.backlog.Min().Value
	}
	return q.entries.Len() == 1 && q.load.Packets == 1 && bound.Bytes > 0 && bound.Packets > 0
}

// updateBacklog adds q to its parent's backlog, moves q within it, or removes q. The
// longest child comes first, or the oldest under [Rules.InOrder].
func (q *Queue[O, T]) updateBacklog() {
	backlog, slot := &q.parent.backlog, &q.backlogSlot
	switch {
	case q.load == Load{}:
		backlog.Remove(slot)
	case !q.parent.rules.InOrder:
		backlog.Put(slot, -q.weightedLength())
	case q.entries.Len() > 0:
		backlog.Put(slot, q.entries.Oldest().order)
	default:
		backlog.Put(slot, q.backlog.Min().Key())
	}
}

// weightedLength returns the length by which q is compared with its siblings: the bytes
// beyond its reserve, divided by its weight.
func (q *Queue[O, T]) weightedLength() int64 {
	parentRules := &q.parent.rules
	length := int64(q.load.Bytes) + int64(q.load.Packets)*int64(parentRules.PacketOverhead)
	if q.load.Packets > 0 {
		// Subtract 63/64 of an average packet. Otherwise a light flow
		// with a single large packet could be the longest.
		length -= length / int64(q.load.Packets) * 63 / 64
	}
	reserved := int64(q.rules.Guarantee * parentRules.ProtectedPerGuarantee)
	const scale = 1 << 10 // Scaling up keeps small differences through the integer division.
	return (length - reserved) * scale / int64(q.weight())
}
