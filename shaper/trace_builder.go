package shaper

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
)

// A TraceBuilder makes a [Trace] from a stream of times, without holding the times
// themselves. The zero value is ready to use.
type TraceBuilder struct {
	runs    []byte
	index   []traceCursor
	end     traceCursor // the position after the last encoded run
	encoded int         // the number of runs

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
	if b.encoded%runsPerIndexEntry == 0 {
		b.index = append(b.index, b.end)
	}
	b.runs = binary.AppendUvarint(b.runs, uint64(b.openAt-b.end.at))
	b.runs = binary.AppendUvarint(b.runs, uint64(b.openCount))
	b.end = traceCursor{offset: len(b.runs), at: b.openAt, count: b.end.count + b.openCount}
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
	t := &Trace{runs: slices.Clip(b.runs), index: slices.Clip(b.index), end: b.end, digest: sha256.Sum256(b.runs)}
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
	return t, nil
}
