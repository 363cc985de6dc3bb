package shaper

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
)

// A TraceBuilder makes a [Trace] from a stream of times, without holding the times
// themselves. The zero value is ready to use.
type TraceBuilder struct {
	trace   Trace // the runs that have been encoded so far
	encoded int   // the number of those runs

	// The open run has not been encoded yet, since more times may join it.
	openAt    uint32
	openCount int64
}

// Add appends a delivery opportunity at a time in milliseconds. It adds nothing and
// returns false if that time is earlier than the previous time.
func (b *TraceBuilder) Add(at uint32) bool {
	if at < b.openAt {
		return false
	}
	if at > b.openAt {
		b.closeRun()
		b.openAt = at
	}
	b.openCount++
	return true
}

// Last returns the time that was added last, or zero.
func (b *TraceBuilder) Last() uint32 { return b.openAt }

// closeRun encodes the open run.
func (b *TraceBuilder) closeRun() {
	if b.openCount == 0 {
		return
	}
	t := &b.trace
	if b.encoded%runsPerIndexEntry == 0 {
		t.index = append(t.index, t.end)
	}
	t.runs = binary.AppendUvarint(t.runs, uint64(b.openAt-t.end.at))
	t.runs = binary.AppendUvarint(t.runs, uint64(b.openCount))
	t.end = traceCursor{offset: len(t.runs), at: b.openAt, count: t.end.count + b.openCount}
	b.encoded++
	b.openCount = 0
}

// Trace returns the trace and empties the builder. It fails unless the last time
// is above zero.
func (b *TraceBuilder) Trace() (*Trace, error) {
	if b.openAt == 0 {
		return nil, errors.New("a trace needs times that do not decrease, and end above zero")
	}
	b.closeRun()
	t := b.trace
	t.digest = sha256.Sum256(t.runs)
	*b = TraceBuilder{}

	// A sliding window of maxLateness finds the peak. The window holds the runs after the
	// position start, up to the position last.
	var start, last traceCursor
	var busiest int64
	first := t.next(start)
	for last != t.end {
		last = t.next(last)
		for int64(last.at-first.at) > maxLateness.Milliseconds() {
			start, first = first, t.next(first)
		}
		busiest = max(busiest, last.count-start.count)
	}
	t.peak = clamp(2 * mtu * float64(busiest)) // Doubling covers a window that spans the end of the loop.
	return &t, nil
}
