// Package fault is weir's impairment stage, the counterpart of Linux's netem. It takes the
// traffic that a shaper has let through, and delays, loses, duplicates, reorders or corrupts it.
//
// [Settings] describe a bad network, and a [Stage] applies them to one direction of one TCP
// connection or UDP flow. A stage has no socket and no timer. Its user passes in a clock, asks
// when the next data is due, and does the writing. The same seed gives the same decisions.
package fault

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir/shaper"
)

// A State says whether the emulated network passes traffic, and if not, how it fails. Where the two directions
// of a connection differ, the greater state is the more severe.
type State uint8

// The states of the emulated network.
const (
	Open      State = iota // passes data
	Stall                  // holds data back, and later resumes with none lost
	Blackhole              // discards data
	Reset                  // resets open and new connections
	Refuse                 // resets open connections, and closes the listening port
)

// A Probability is a number from 0 to 1.
type Probability float64

// Percent is a unit of [Probability]: 2 * Percent is one in fifty.
const Percent Probability = 0.01

// DefaultReorderDelay is used when [Settings.ReorderDelay] is zero.
const DefaultReorderDelay = 20 * time.Millisecond

// SegmentSize is the number of bytes of a TCP stream that are lost together.
const SegmentSize = 1460

// Settings are the impairments of one direction. The zero value has none.
type Settings struct {
	State State

	// Delay is the one-way delay. Jitter is added to it or subtracted from it, uniformly
	// distributed. Jitter counts for at most Delay, and never reorders data.
	Delay, Jitter time.Duration
	// RoundTrip is the sum of the delays of both directions.
	RoundTrip time.Duration

	Loss Probability
	// LossBurst is the mean number of losses in a row. With zero, losses are independent.
	LossBurst float64

	// These apply to datagrams only. A reordered datagram is delayed by ReorderDelay
	// more than the others, which therefore overtake it.
	Duplicate, Reorder, Corrupt Probability
	ReorderDelay                time.Duration

	// The remaining fields apply to TCP only. ConnectDelay postpones the dial of the
	// upstream, and CloseDelay postpones passing on a FIN.
	ConnectDelay, CloseDelay time.Duration
	Cuts                     []Cut
	Slicing
	// CloseWithFIN ends connections as Toxiproxy does: with a FIN wherever weir would send
	// a reset of its own, except for a [Cut] that asks for one. A truncated stream may
	// then look complete.
	CloseWithFIN bool
}

// A Cut ends a TCP connection after a number of bytes or after a time.
type Cut struct {
	// Name identifies the cut when the settings change. Counting starts when a cut of
	// this name first applies to the connection.
	Name string
	// After is a size or a time. With the zero value the cut never fires. If After changes,
	// a time starts again, while a size keeps the bytes counted so far.
	After shaper.Amount
	// TimerStartsOnData starts the time only when data or a FIN next arrives in this direction.
	// Such a FIN is held back until the cut fires.
	TimerStartsOnData bool
	// Cleanly ends the connection with a FIN instead of a reset.
	Cleanly bool
	// FiresOnRemoval also ends the connection when the cut is removed from the settings.
	FiresOnRemoval bool
}

// Slicing splits a TCP stream into small writes. The zero value does not split it.
type Slicing struct {
	// Slice is the largest write in bytes. SliceSpread is added to it or subtracted from
	// it, uniformly distributed.
	Slice, SliceSpread int
	// SlicePause is the time to wait after each write.
	SlicePause time.Duration
}

// StreamRate returns the highest rate that TCP achieves under the loss, by the formula of
// Mathis, Semke, Mahdavi and Ott. It returns zero if there is no loss.
func (s *Settings) StreamRate() shaper.Rate {
	if s.Loss <= 0 {
		return 0
	}
	return shaper.Rate(1.22 * SegmentSize / (s.retransmitDelay().Seconds() * math.Sqrt(float64(s.Loss))))
}

// LongestDelay returns the delay plus the largest jitter.
func (s *Settings) LongestDelay() time.Duration { return s.Delay + min(s.Jitter, s.Delay) }

// retransmitDelay returns how late a lost TCP segment arrives: one round trip, and at least 10 ms.
func (s *Settings) retransmitDelay() time.Duration { return max(s.RoundTrip, 10*time.Millisecond) }

// reorderDelay returns the extra delay of a reordered datagram, or zero if none is reordered.
func (s *Settings) reorderDelay() time.Duration {
	if s.Reorder <= 0 {
		return 0
	}
	return cmp.Or(s.ReorderDelay, DefaultReorderDelay)
}
