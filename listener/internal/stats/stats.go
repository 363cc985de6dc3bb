// Package stats counts what happens in one listener, and logs its losses at a bounded rate.
// Package listener re-exports the types that users see.
package stats

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/shaper"
)

// Traffic counts one direction. Except while a datagram is being sent,
//
//	Offered + Duplicated = Delivered + Queued + Delayed + Drops.Total().
type Traffic struct {
	// Bytes is the payload delivered, for TCP and UDP together.
	Bytes int64

	// These count datagrams. Queued and Delayed are those that wait now, for the
	// shaper and in the delay line. The others are totals.
	Offered, Delivered               int64
	Queued, Delayed                  int64
	Duplicated, Reordered, Corrupted int64
	Drops                            Drops

	// LostSegments are the TCP segments that arrived late because of the configured loss.
	LostSegments int64
}

// Stats are a listener's counters. They include connections that are still open.
type Stats struct {
	Up, Down Traffic

	// Connections and Flows are the TCP connections and UDP flows that are open now.
	Connections, Flows int

	// The rest are totals of connections and flows together.
	Opened  int64 // admitted
	Cut     int64 // admitted, and then ended by the policy: an outage, a cut or a new deny rule
	Silent  int64 // admitted, but closed by the client before any upstream was reached
	Failed  int64 // admitted, but the upstream could not be reached
	Evicted int64 // idle flows that were ended to free a slot
	Overrun int64 // connections that were reset for overflowing their queue
	// Unseen counts connections from new addresses that began in the shaper's overflow bucket,
	// because its table of clients was full.
	Unseen   int64
	Refusals Refusals
}

// A Recorder holds the counters of one listener. It is safe for concurrent use.
type Recorder struct {
	Up, Down Direction
	log      *slog.Logger

	// writing is read-locked from the start of a socket write until its bytes are counted. Snapshot
	// write-locks it, so a snapshot includes all that a peer has received. It is taken before mu.
	writing sync.RWMutex

	// mu guards the fields below. No other lock is taken while it is held.
	mu sync.Mutex
	// stats lacks what the shapers count themselves.
	stats  Stats
	report report
}

// NewRecorder returns the recorder of a listener with the given shapers.
func NewRecorder(up, down *shaper.Shaper, log *slog.Logger) *Recorder {
	r := &Recorder{log: log}
	r.Up, r.Down = Direction{up, r, &r.stats.Up}, Direction{down, r, &r.stats.Down}
	return r
}

// Count changes counters that need no warning. change runs under a lock, and must only add to them.
func (r *Recorder) Count(change func(*Stats)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.stats)
}

// Snapshot returns the counters, together with those of the shapers. It does not
// set Connections and Flows.
func (r *Recorder) Snapshot() Stats {
	r.writing.Lock()
	r.mu.Lock()
	s := r.stats
	r.mu.Unlock()
	r.writing.Unlock()

	up, down := r.Up.Shaper.Stats(), r.Down.Shaper.Stats()
	s.Up.add(up)
	s.Down.add(down)
	s.Overrun, s.Unseen = up.Overruns+down.Overruns, max(up.Unseen, down.Unseen)
	return s
}

func (t *Traffic) add(s shaper.Stats) {
	t.Offered += s.Offered
	t.Queued += s.Queued
	t.Drops[QueueFull] += s.Overflowed
	t.Drops[OutOfMemory] += s.OutOfMemory
	t.Drops[FlowEnded] += s.Abandoned
}

// A Direction is one direction of a listener: its shaper, and its part of the counters.
type Direction struct {
	Shaper   *shaper.Shaper
	recorder *Recorder
	traffic  *Traffic
}

// Count is like [Recorder.Count], for this direction's counters.
func (d *Direction) Count(change func(*Traffic)) {
	d.recorder.Count(func(*Stats) { change(d.traffic) })
}

// Write calls write, which writes to a socket, and counts what it returns as delivered.
// The bytes are also added to each of extra.
func (d *Direction) Write(extra []*atomic.Int64, write func() (bytes, datagrams int)) (bytes, datagrams int) {
	d.recorder.writing.RLock()
	defer d.recorder.writing.RUnlock()
	bytes, datagrams = write()
	d.Count(func(t *Traffic) {
		t.Bytes += int64(bytes)
		t.Delivered += int64(datagrams)
	})
	for _, counter := range extra {
		counter.Add(int64(bytes))
	}
	return bytes, datagrams
}

// Drop counts n datagrams that were dropped after the shaper had counted them as offered.
func (d *Direction) Drop(why DropReason, n int) {
	switch {
	case n == 0:
	case why == Lost || why == Outage: // The user asked for these, so they bring no warning.
		d.Count(func(t *Traffic) { t.Drops[why] += int64(n) })
	default:
		d.recorder.countAndReport(func() { d.traffic.Drops[why] += int64(n) })
	}
}

// DropOnArrival counts n datagrams that were dropped before they reached the shaper.
func (d *Direction) DropOnArrival(why DropReason, n int) {
	d.Count(func(t *Traffic) { t.Offered += int64(n) })
	d.Drop(why, n)
}
