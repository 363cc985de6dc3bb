package shaper

import (
	"crypto/sha256"
	"encoding/binary"
	"sort"
	"time"
)

// A Trace is a link whose capacity varies. It is a list of delivery opportunities:
// times at each of which 1500 bytes may pass. An opportunity that is not used is lost.
// The trace starts with the first traffic and loops, with its last time as the period.
//
// A Trace is immutable. It takes two to three bytes for each millisecond that has an
// opportunity, however many opportunities that millisecond has.
type Trace struct {
	// runs holds two varints for each distinct time: the milliseconds since the
	// previous time, and the number of opportunities.
	runs   []byte
	index  []traceCursor // before every runsPerIndexEntry-th run
	end    traceCursor   // after the last run
	digest [sha256.Size]byte
	peak   int // the most bytes that any span of maxRepaid lets through
}

// runsPerIndexEntry bounds the runs that one lookup decodes.
const runsPerIndexEntry = 32

// A traceCursor is a position between two runs. The zero value is the start.
type traceCursor struct {
	offset int    // of the next run
	at     uint32 // the time of the previous run, in milliseconds
	count  int64  // the opportunities in all previous runs
}

// next returns the position one run after c, which must not be the end.
func (t *Trace) next(c traceCursor) traceCursor {
	gap, gapSize := binary.Uvarint(t.runs[c.offset:])
	count, countSize := binary.Uvarint(t.runs[c.offset+gapSize:])
	return traceCursor{offset: c.offset + gapSize + countSize, at: c.at + uint32(gap), count: c.count + int64(count)}
}

// countBy returns the number of opportunities up to and including a time, which must
// be less than the period.
func (t *Trace) countBy(at uint32) int64 {
	c := t.index[sort.Search(len(t.index), func(i int) bool { return t.index[i].at > at })-1]
	for next := t.next(c); next.at <= at; next = t.next(c) {
		c = next
	}
	return c.count
}

// timeOf returns the time of the opportunity with index n, counted from zero.
func (t *Trace) timeOf(n int64) time.Duration {
	c := t.index[sort.Search(len(t.index), func(i int) bool { return t.index[i].count > n })-1]
	for c.count <= n {
		c = t.next(c)
	}
	return time.Duration(c.at) * time.Millisecond
}

// Period returns how long the trace takes.
func (t *Trace) Period() time.Duration { return time.Duration(t.end.at) * time.Millisecond }

// Mean returns its rate over a whole period.
func (t *Trace) Mean() Rate { return Rate(float64(t.end.count) * quantum / t.Period().Seconds()) }

// Equal reports, in constant time, whether two traces have the same times. Either may be nil.
func (t *Trace) Equal(other *Trace) bool {
	return t == other || t != nil && other != nil && t.digest == other.digest
}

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
	if p.Trace != t && p.Equal(t) {
		p.Trace = t
	}
	return p.Trace == t
}

func (p *playback) begin(now time.Time) {
	if p != nil && p.start.IsZero() {
		p.start = now.Add(1) // so that the first traffic is in time for an opportunity at 0
	}
}

// bytesBy returns what all opportunities up to now let through.
func (p *playback) bytesBy(now time.Time) int64 {
	if p.start.IsZero() || now.Before(p.start) {
		return 0
	}
	elapsed := now.Sub(p.start)
	inLoop := p.countBy(uint32((elapsed % p.Period()).Milliseconds()))
	return quantum * (int64(elapsed/p.Period())*p.end.count + inLoop)
}

// timeFor returns how long it takes until so many more bytes may pass.
func (p *playback) timeFor(now time.Time, bytes int64) time.Duration {
	n := (p.bytesBy(now) + max(1, bytes) - 1) / quantum
	loops, inLoop := n/p.end.count, n%p.end.count
	return time.Duration(loops)*p.Period() + p.timeOf(inLoop) - now.Sub(p.start)
}
