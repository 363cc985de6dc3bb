package listener

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// A trigger is a cut that applies to one direction of one connection.
type trigger struct {
	fault.Cut
	from  int64   // the offset at which it joined
	since instant // when its time began; notSet while that waits for data
}

// offset and time return where and when it strikes.
func (t *trigger) offset() int64 {
	if t.After.Unit != shaper.ByteUnit {
		return math.MaxInt64
	}
	return t.from + t.After.N
}

func (t *trigger) time() instant {
	if t.After.Unit != shaper.TimeUnit || t.since == notSet {
		return notSet
	}
	return t.since + time.Duration(t.After.N)
}

type triggers []trigger

// with returns the triggers of cuts at an offset. Those that ts has go on counting.
func (ts triggers) with(cuts []fault.Cut, offset int64) (next triggers) {
	for _, cut := range cuts {
		t := trigger{Cut: cut, from: offset, since: clock()}
		if cut.FromData {
			t.since = notSet
		}
		if i := slices.IndexFunc(ts, func(t trigger) bool { return t.Name == cut.Name }); i >= 0 {
			t.from = ts[i].from
			if ts[i].After == cut.After {
				t.since = ts[i].since
			}
		}
		next = append(next, t)
	}
	return next
}

// lapse reports whether a final one is not among cuts.
func (ts triggers) lapse(cuts []fault.Cut) bool {
	return slices.ContainsFunc(ts, func(t trigger) bool {
		return t.Final && !slices.ContainsFunc(cuts, func(c fault.Cut) bool { return c.Name == t.Name })
	})
}

// resetting reports whether data has started one that resets.
func (ts triggers) resetting() bool {
	return slices.ContainsFunc(ts, func(t trigger) bool { return t.FromData && !t.Cleanly && t.since != notSet })
}

func (ts triggers) holdTheEnd() bool {
	return slices.ContainsFunc(ts, func(t trigger) bool { return t.FromData })
}

func (ts triggers) firstOffset() int64 {
	first := int64(math.MaxInt64)
	for i := range ts {
		first = min(first, ts[i].offset())
	}
	return first
}

func (ts triggers) firstTime() instant {
	first := notSet
	for i := range ts {
		first = min(first, ts[i].time())
	}
	return first
}

// struck returns the cut that ends d now, or nil. One by size waits until all that
// it let through has left the line.
func (d *direction) struck(now instant) *fault.Cut {
	for i := range d.triggers {
		t := &d.triggers[i]
		if t.since == notSet && (d.taken > t.from || d.end != flowing) {
			t.since = now
		}
		if t.time() <= now || d.taken >= t.offset() && d.line.size == 0 {
			return &t.Cut
		}
	}
	return nil
}
