package shaper

import (
	"errors"
	"slices"
	"time"
)

// A Trace is a link whose capacity varies: a list of times, at each of which
// 1500 bytes may pass. A chance that is not used is lost. The trace starts with
// the first traffic and loops, with its last time as the period. It is immutable.
type Trace struct {
	chances []uint32 // in milliseconds
	peak    int      // the most bytes that any span of maxRepaid lets through
}

// NewTrace returns the trace of the given times, in milliseconds, which it keeps.
// They must not decrease, and the last must be above zero.
func NewTrace(chances []uint32) (*Trace, error) {
	if len(chances) == 0 || chances[len(chances)-1] == 0 || !slices.IsSorted(chances) {
		return nil, errors.New("a trace needs times that do not decrease, and end above zero")
	}
	t, first := &Trace{chances: chances}, 0
	for last, at := range chances {
		for int64(at-chances[first]) > maxRepaid.Milliseconds() {
			first++
		}
		t.peak = max(t.peak, clamp(2*quantum*float64(last-first+1))) // twice, for a span across the loop
	}
	return t, nil
}

// Period returns how long the trace takes.
func (t *Trace) Period() time.Duration {
	return time.Duration(t.chances[len(t.chances)-1]) * time.Millisecond
}

// Mean returns its rate over a whole period.
func (t *Trace) Mean() Rate { return Rate(float64(len(t.chances)) * quantum / t.Period().Seconds()) }

// A playback is a trace that may have begun. A nil one plays nothing.
type playback struct {
	*Trace
	start time.Time
}

// plays reports whether t is what p plays, even if it was read anew.
func (p *playback) plays(t *Trace) bool {
	if p == nil || t == nil {
		return p == nil && t == nil
	}
	if p.Trace != t && slices.Equal(p.chances, t.chances) {
		p.Trace = t
	}
	return p.Trace == t
}

func (p *playback) begin(now time.Time) {
	if p != nil && p.start.IsZero() {
		p.start = now.Add(1) // so that the first traffic is in time for a chance at 0
	}
}

// bytesBy returns what all chances up to now let through.
func (p *playback) bytesBy(now time.Time) int64 {
	if p.start.IsZero() || now.Before(p.start) {
		return 0
	}
	elapsed := now.Sub(p.start)
	inLoop, _ := slices.BinarySearch(p.chances, uint32((elapsed%p.Period()).Milliseconds())+1)
	return quantum * (int64(elapsed/p.Period())*int64(len(p.chances)) + int64(inLoop))
}

// timeFor returns how long it takes until so many more bytes have had a chance.
func (p *playback) timeFor(now time.Time, bytes int64) time.Duration {
	chance := (p.bytesBy(now) + max(1, bytes) - 1) / quantum
	loops, inLoop := chance/int64(len(p.chances)), chance%int64(len(p.chances))
	return time.Duration(loops)*p.Period() + time.Duration(p.chances[inLoop])*time.Millisecond - now.Sub(p.start)
}
