package shaper

import (
	"crypto/sha256"
	"encoding/binary"
	"sort"
	"time"
)

// A Trace is a rate that varies over time, as in Mahimahi. It is a list of delivery
// opportunities, each a time at which 1500 bytes may pass. An unused opportunity is lost.
// The trace starts with the first traffic and loops, with its last time as the period.
//
// A [TraceBuilder] makes a Trace, which is then immutable. It takes two to three bytes
// for each millisecond that has an opportunity, however many that millisecond has.
type Trace struct {
	// runs is the run-length encoding of the times. Each run is two varints: the
	// milliseconds since the previous run, and the number of opportunities.
	runs   []byte
	index  []traceCursor // the position before every runsPerIndexEntry-th run
	end    traceCursor   // the position after the last run
	digest [sha256.Size]byte
	peak   int // the most bytes that the trace allows in any interval of maxLateness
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

// Period returns the duration of one loop of the trace.
func (t *Trace) Period() time.Duration { return time.Duration(t.end.at) * time.Millisecond }

// Mean returns the trace's mean rate over a whole period.
func (t *Trace) Mean() Rate { return Rate(float64(t.end.count) * mtu / t.Period().Seconds()) }

// Equal reports whether two traces have the same times, by comparing their digests. Either
// trace may be nil.
func (t *Trace) Equal(other *Trace) bool {
	return t == other || t != nil && other != nil && t.digest == other.digest
}

// A playback is one bucket's position in a trace. It is nil for a bucket without a trace.
type playback struct {
	*Trace
	start time.Time // zero until the first traffic
}

// adopt reports whether t has the same times as the trace being played. If so, p continues
// with t, so that reloading an unchanged trace file does not restart the trace.
func (p *playback) adopt(t *Trace) bool {
	if p == nil || t == nil {
		return p == nil && t == nil
	}
	if p.Trace != t && p.Equal(t) {
		p.Trace = t
	}
	return p.Trace == t
}

// begin starts the playback, unless it has already started.
func (p *playback) begin(now time.Time) {
	if p != nil && p.start.IsZero() {
		p.start = now.Add(1) // The extra nanosecond lets the first traffic use an opportunity at time 0.
	}
}

// bytesBy returns the number of bytes that all opportunities up to now allow.
func (p *playback) bytesBy(now time.Time) int64 {
	if p.start.IsZero() || now.Before(p.start) {
		return 0
	}
	elapsed := now.Sub(p.start)
	inLoop := p.countBy(uint32((elapsed % p.Period()).Milliseconds()))
	return mtu * (int64(elapsed/p.Period())*p.end.count + inLoop)
}

// timeFor returns the time until the trace allows the given number of further bytes.
func (p *playback) timeFor(now time.Time, bytes int64) time.Duration {
	n := (p.bytesBy(now) + max(1, bytes) - 1) / mtu
	loops, inLoop := n/p.end.count, n%p.end.count
	return time.Duration(loops)*p.Period() + p.timeOf(inLoop) - now.Sub(p.start)
}
