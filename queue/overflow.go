package queue

// Victim returns the leaf that must give up an entry, by [Queue.Drop], because
// q or one of its ancestors is over its bound. It returns nil if all
// fit.
//
// The victim is found by going to the longest child at each level, so a flood
// loses its own entries and not a light neighbour's. Under [InOrder] there is
// one FIFO in effect: it loses its oldest entry, or the one just pushed to q.
func (q *Queue[O, T]) Victim() *Queue[O, T] {
	full := q
	for full != nil && full.fits() {
		full = full.parent
	}
	if full == nil {
		return nil
	}
	if q.entries.Len() > 0 && q.load != (Load{}) && q.rules.Overflow == DropNewest {
		// Nothing gives way to an entry that would not fit even then.
		if full.rules.Sharing == InOrder || q.entries.Newest().Load.Bytes > full.rules.Bound.Bytes {
			return q
		}
	}
	for full.entries.Len() == 0 {
		full = full.holders.Min().Value
	}
	return full
}

// Drop removes the entry that a leaf's [Overflow] rule gives up.
func (q *Queue[O, T]) Drop() Entry[T] {
	if q.rules.Overflow == DropOldest {
		return q.Pop()
	}
	return q.PopNewest()
}

func (q *Queue[O, T]) fits() bool {
	bound := q.rules.Bound
	if q.load.Bytes <= bound.Bytes && q.load.Packets <= bound.Packets {
		return true
	}
	for q.holders.Len() == 1 {
		q = q.holders.Min().Value
	}
	return q.entries.Len() == 1 && q.load.Packets == 1 && bound.Bytes > 0 && bound.Packets > 0
}

func (q *Queue[O, T]) placeInHolders() {
	holders, rules := &q.parent.holders, &q.parent.rules
	switch {
	case q.load == Load{}:
		holders.Remove(&q.holder)
	case rules.Sharing == Fair:
		holders.Put(&q.holder, -q.length(rules))
	case q.entries.Len() > 0:
		holders.Put(&q.holder, q.entries.Oldest().Order)
	default:
		holders.Put(&q.holder, q.holders.Min().Key())
	}
}

// length ranks q among its siblings. One packet of its mean size hardly counts,
// or a light flow of large packets would be the longest with a single one.
func (q *Queue[O, T]) length(siblings *Rules) int64 {
	length := int64(q.load.Bytes) + int64(q.load.Packets)*int64(siblings.PacketLength)
	if q.load.Packets > 0 {
		length -= length / int64(q.load.Packets) * 63 / 64
	}
	const fine = 1 << 10 // so that dividing keeps the order
	return (length - int64(q.rules.Reserve*siblings.ReserveScale)) * fine / int64(q.weight())
}
