// Package fault decides what a bad link does to traffic that a shaper has let
// through. It has no clock and holds no data: package listener carries out its
// decisions. The same seed gives the same decisions.
package fault

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/shaper"
)

// A State is whether a link is up. A later one outranks an earlier.
type State uint8

// The states.
const (
	Open      State = iota
	Stall           // holds data, and resumes intact
	Blackhole       // discards data
	Reset           // resets open and new connections
	Refuse          // resets open connections, and closes the port
)

// A Probability is a probability, from 0 to 1.
type Probability float64

// Percent is a unit of [Probability]: 2 * Percent is one in fifty.
const Percent Probability = 0.01

// DefaultReorderDelay is what a zero ReorderDelay stands for.
const DefaultReorderDelay = 20 * time.Millisecond

// Settings are the faults of one direction. The zero value has none.
type Settings struct {
	State State

	// Jitter is uniform, plus or minus, and at most the delay. It keeps order.
	Delay, Jitter time.Duration
	// RoundTrip is the delay of both directions together.
	RoundTrip time.Duration

	Loss Probability
	// LossBurst is the mean length of a run of losses. Zero makes them independent.
	LossBurst float64

	// For datagrams.
	Duplicate, Reorder, Corrupt Probability
	ReorderDelay                time.Duration

	// For streams.
	ConnectDelay, CloseDelay time.Duration
	Cuts                     []Cut
	Slicing
	// AlwaysClose makes a close of each ending that weir brings about, but for a Cut
	// that asks for a reset, and passes a close on in any State. A stream that is not
	// whole may then look complete. Data that has arrived still goes on after a cut of
	// the other direction, or a client's reset.
	AlwaysClose bool
}

// A Cut ends a connection. It counts from when its name first applies to that.
type Cut struct {
	Name string
	// After is a size or a time, and the zero value is never. If it changes, a time
	// starts again, and a size goes on counting.
	After shaper.Amount
	// FromData starts the time at the direction's next data or its end, and holds
	// that end back.
	FromData bool
	Cleanly  bool // with a close, instead of a reset
	// Final ends the connection also when the cut no longer applies.
	Final bool
}

// Slicing is how a stream is cut into writes. The zero value leaves that to chance.
type Slicing struct {
	// Slice is the most bytes in one write, plus or minus a uniform SliceSpread.
	Slice, SliceSpread int
	SlicePause         time.Duration // after each
}

// Alters reports whether data is delayed, or may be lost or changed.
func (s *Settings) Alters() bool {
	return s.Delay > 0 || s.Loss > 0 || s.Duplicate > 0 || s.Reorder > 0 || s.Corrupt > 0
}

// LongestDelay returns the delay with all of its jitter.
func (s *Settings) LongestDelay() time.Duration { return s.Delay + min(s.Jitter, s.Delay) }

// Hastens reports whether what was delayed under before may be due sooner under s.
func (s *Settings) Hastens(before *Settings) bool {
	return s.LongestDelay() < before.LongestDelay() || s.ReorderedBy() < before.ReorderedBy()
}

// ReorderedBy returns the extra delay of a reordered datagram, or zero if none is reordered.
func (s *Settings) ReorderedBy() time.Duration {
	if s.Reorder <= 0 {
		return 0
	}
	return cmp.Or(s.ReorderDelay, DefaultReorderDelay)
}

// SegmentSize is the bytes of a stream that are lost together.
const SegmentSize = 1460

// Recovery returns how late a stream's lost segment arrives: one round trip,
// which is taken as at least 10 ms.
func (s *Settings) Recovery() time.Duration { return max(s.RoundTrip, 10*time.Millisecond) }

// StreamRate returns the most that TCP achieves under the loss, by the formula
// of Mathis and others, or zero if there is no loss.
func (s *Settings) StreamRate() shaper.Rate {
	if s.Loss <= 0 {
		return 0
	}
	return shaper.Rate(1.22 * SegmentSize / (s.Recovery().Seconds() * math.Sqrt(float64(s.Loss))))
}

// Dice make the decisions for one direction of one flow. Each fault has a
// generator of its own, so that setting one does not move the others.
type Dice struct {
	jitter, loss, duplicate, reorder, corrupt, slice rand.PCG

	losing bool // the last draw was a loss

	undecided int64 // the offset of a stream's first segment without a draw
	untold    bool  // the one before it is lost, and Piece has not yet said so
}

// NewDice returns the dice of a seed.
func NewDice(seed uint64) *Dice {
	d, seeds := new(Dice), rand.NewPCG(seed, seed)
	for _, g := range [...]*rand.PCG{&d.jitter, &d.loss, &d.duplicate, &d.reorder, &d.corrupt, &d.slice} {
		g.Seed(seeds.Uint64(), seeds.Uint64())
	}
	return d
}

func uniform(g *rand.PCG) float64 { return float64(g.Uint64()>>11) / (1 << 53) }

func happens(g *rand.PCG, chance Probability) bool { return chance > 0 && uniform(g) < float64(chance) }

// Delay returns the delay of the next datagram, or piece of a stream.
func (d *Dice) Delay(s *Settings) time.Duration {
	if s.Jitter <= 0 {
		return s.Delay
	}
	return s.Delay + time.Duration(float64(min(s.Jitter, s.Delay))*(2*uniform(&d.jitter)-1))
}

// Slice returns the most bytes in a stream's next write.
func (d *Dice) Slice(s Slicing) int {
	return max(1, s.Slice-s.SliceSpread+int(uniform(&d.slice)*float64(2*s.SliceSpread+1)))
}

// lose draws from Gilbert's model: a good state and a losing one, with the odds
// of changing that give both the share and the mean run.
func (d *Dice) lose(s *Settings) bool {
	chance := s.Loss
	if s.LossBurst > 0 && s.Loss > 0 && s.Loss < 1 {
		run := max(Probability(s.LossBurst), s.Loss/(1-s.Loss)) // shorter runs cannot lose that much
		chance = s.Loss / (run * (1 - s.Loss))
		if d.losing {
			chance = 1 - 1/run
		}
	}
	d.losing = happens(&d.loss, chance)
	return d.losing
}

// A Fate is what happens to one datagram.
type Fate struct {
	Lost, Duplicated, Reordered, Corrupted bool

	Delay time.Duration
	// Bit is the one to flip, if it is corrupted.
	Bit int
}

// Datagram returns the fate of the next datagram.
func (d *Dice) Datagram(s *Settings, size int) Fate {
	f := Fate{
		Lost:       d.lose(s),
		Duplicated: happens(&d.duplicate, s.Duplicate),
		Reordered:  happens(&d.reorder, s.Reorder),
		Corrupted:  happens(&d.corrupt, s.Corrupt) && size > 0,
		Delay:      d.Delay(s),
	}
	if f.Reordered {
		f.Delay += s.ReorderedBy()
	}
	if f.Corrupted {
		f.Bit = int(uniform(&d.corrupt) * float64(8*size))
	}
	return f
}

// Piece returns how many of a stream's n bytes at offset come before the next
// lost segment, and whether they begin with one. Losses are drawn by offset, so
// they do not depend on how the stream is cut into reads.
func (d *Dice) Piece(s *Settings, offset int64, n int) (size int, lost bool) {
	if s.Loss <= 0 {
		return n, false
	}
	if d.undecided < offset { // there was no loss for a while
		d.undecided, d.untold = (offset+SegmentSize-1)/SegmentSize*SegmentSize, false
	}
	for {
		if start := d.undecided - SegmentSize; d.untold && start > offset {
			return min(n, int(start-offset)), lost
		} else if d.untold {
			d.untold, lost = false, true
		}
		if d.undecided >= offset+int64(n) {
			return n, lost
		}
		d.untold = d.lose(s)
		d.undecided += SegmentSize
	}
}
