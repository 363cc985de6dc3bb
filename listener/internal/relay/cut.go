package relay

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// An activeCut is a [fault.Cut] that is counting on one direction of one connection.
type activeCut struct {
	fault.Cut
	startOffset int64         // the stream's offset when the cut began to apply
	startTime   time.Duration // fault.Never while the cut waits for data to start its time
}

// offset returns the stream offset at which the cut fires.
func (c *activeCut) offset() int64 {
	if c.After.Unit != shaper.ByteUnit {
		return math.MaxInt64
	}
	return c.startOffset + c.After.N
}

// time returns the time at which the cut fires.
func (c *activeCut) time() time.Duration {
	if c.After.Unit != shaper.TimeUnit || c.startTime == fault.Never {
		return fault.Never
	}
	return c.startTime + time.Duration(c.After.N)
}

type activeCuts []activeCut

// updated returns the active cuts for new settings. A cut whose name is already active goes on counting.
func (cuts activeCuts) updated(settings []fault.Cut, offset int64, clock fault.Clock) (next activeCuts) {
	for _, cut := range settings {
		c := activeCut{Cut: cut, startOffset: offset, startTime: clock()}
		if cut.TimerStartsOnData {
			c.startTime = fault.Never
		}
		if i := slices.IndexFunc(cuts, func(o activeCut) bool { return o.Name == cut.Name }); i >= 0 {
			c.startOffset = cuts[i].startOffset
			if cuts[i].After == cut.After {
				c.startTime = cuts[i].startTime
			}
		}
		next = append(next, c)
	}
	return next
}

// removalFires reports whether an active cut is marked FiresOnRemoval, and is not among next.
func (cuts activeCuts) removalFires(next []fault.Cut) bool {
	return slices.ContainsFunc(cuts, func(c activeCut) bool {
		return c.FiresOnRemoval && !slices.ContainsFunc(next, func(n fault.Cut) bool { return n.Name == c.Name })
	})
}

// resetStarted reports whether data has started the timer of a cut that resets the connection.
func (cuts activeCuts) resetStarted() bool {
	return slices.ContainsFunc(cuts, func(c activeCut) bool { return c.TimerStartsOnData && !c.Cleanly && c.startTime != fault.Never })
}

// holdFIN reports whether a cut keeps the source's FIN from being relayed.
func (cuts activeCuts) holdFIN() bool {
	return slices.ContainsFunc(cuts, func(c activeCut) bool { return c.TimerStartsOnData })
}

func (cuts activeCuts) firstOffset() int64 {
	first := int64(math.MaxInt64)
	for i := range cuts {
		first = min(first, cuts[i].offset())
	}
	return first
}

func (cuts activeCuts) firstTime() time.Duration {
	first := fault.Never
	for i := range cuts {
		first = min(first, cuts[i].time())
	}
	return first
}

// dueCut returns a cut that fires now, or nil. A cut by size waits until the bytes
// before it have left the delay line.
func (d *direction) dueCut(now time.Duration) *fault.Cut {
	for i := range d.cuts {
		c := &d.cuts[i]
		if c.startTime == fault.Never && (d.offset > c.startOffset || d.pendingEnd != flowing) {
			c.startTime = now
		}
		if c.time() <= now || d.offset >= c.offset() && d.stage.Len() == 0 {
			return &c.Cut
		}
	}
	return nil
}
