package stats

import (
	"cmp"
	"context"
	"log/slog"
	"time"
)

const (
	// reportDelay is the time from a loss to its report, so that the report covers a whole burst.
	reportDelay = 100 * time.Millisecond
	// reportInterval is the least time between two reports.
	reportInterval = 10 * time.Second
)

// A report collects what the next warnings in the log will say. Its timer runs only while
// there is something to report, so an idle listener causes no wake-ups.
type report struct {
	timer   *time.Timer // nil while no report is scheduled
	stopped bool
	lastAt  time.Time
	last    Stats // the counters at the last report

	events
}

// events are what has happened since the last report, and has no counter in [Stats].
type events struct {
	failure, refusal error // the latest cause of each
	hostEvictions    int64
	shortOfMemory    bool
}

// Fail counts a connection or flow that could not reach its upstream.
func (r *Recorder) Fail(err error) {
	r.countAndReport(func() {
		r.stats.Failed++
		r.report.failure = err
	})
}

// Warn reports an error that belongs to no single connection.
func (r *Recorder) Warn(err error) { r.countAndReport(func() { r.report.failure = err }) }

// Refuse counts a refused connection or flow. cause is for the log, and may be nil.
func (r *Recorder) Refuse(why Refusal, cause error) {
	if why == InOutage { // The user asked for the outage, so it brings no warning.
		r.Count(func(s *Stats) { s.Refusals[why]++ })
		return
	}
	r.countAndReport(func() {
		r.stats.Refusals[why]++
		r.report.refusal = cmp.Or(cause, r.report.refusal)
	})
}

// HostEviction reports that a flow was evicted because the process ran out of descriptors or ports.
func (r *Recorder) HostEviction() { r.countAndReport(func() { r.report.hostEvictions++ }) }

// ShortOfMemory reports that a delayed stream has had to wait for memory.
func (r *Recorder) ShortOfMemory() { r.countAndReport(func() { r.report.shortOfMemory = true }) }

// ShaperLoss reports that a shaper has dropped a datagram or reset a stream. The shaper has counted it.
func (r *Recorder) ShaperLoss() { r.countAndReport(func() {}) }

// countAndReport runs change under the lock, and schedules a report unless one is scheduled already.
func (r *Recorder) countAndReport(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	if r.report.timer == nil && !r.report.stopped {
		r.report.timer = time.AfterFunc(max(reportDelay, reportInterval-time.Since(r.report.lastAt)), r.writeReport)
	}
}

// Close writes any report that is scheduled, so that a short run too says what went wrong.
// No report follows it.
func (r *Recorder) Close() {
	r.mu.Lock()
	scheduled := r.report.timer != nil && r.report.timer.Stop()
	r.report.stopped = true
	r.mu.Unlock()
	if scheduled {
		r.writeReport()
	}
}

func (r *Recorder) writeReport() {
	r.mu.Lock()
	happened := r.report.events
	r.report.timer, r.report.lastAt, r.report.events = nil, time.Now(), events{}
	r.mu.Unlock()

	now := r.Snapshot()
	r.mu.Lock()
	before := r.report.last
	r.report.last = now
	r.mu.Unlock()

	r.reportDrops(before, now)
	subtract(now.Refusals[:], before.Refusals[:])
	now.Refusals[InOutage] = 0
	refusals := appendCount(Attrs(now.Refusals.All()), "overrun", now.Overrun-before.Overrun)
	if happened.refusal != nil {
		refusals = append(refusals, slog.Any("error", happened.refusal))
	}
	r.logCounts(slog.LevelWarn, "turned connections away", refusals)
	if happened.failure != nil {
		r.logCounts(slog.LevelWarn, "cannot relay", append(appendCount(nil, "failed", now.Failed-before.Failed), slog.Any("error", happened.failure)))
	}
	r.logCounts(slog.LevelWarn, "weir is out of descriptors or local ports, and has ended idle UDP flows to free some",
		appendCount(nil, "evicted", happened.hostEvictions))
	if happened.shortOfMemory {
		r.log.Warn("delayed streams are slowed, because they have used up their share of the memory setting")
	}
}

// reportDrops warns of the datagrams that weir failed to deliver. It leaves out the losses that the
// user asked for. A full queue is mentioned only once, since that is how a rate limit acts on UDP.
func (r *Recorder) reportDrops(before, now Stats) {
	up, down := now.Up.Drops, now.Down.Drops
	if before.Up.Drops[QueueFull]+before.Down.Drops[QueueFull] == 0 {
		r.logCounts(slog.LevelInfo, "datagrams come faster than the limit, and the excess is dropped; the status counts them from here on",
			dropAttrs(Drops{QueueFull: up[QueueFull]}, Drops{QueueFull: down[QueueFull]}))
	}
	subtract(up[:], before.Up.Drops[:])
	subtract(down[:], before.Down.Drops[:])
	for _, intended := range [...]DropReason{QueueFull, Lost, Outage} {
		up[intended], down[intended] = 0, 0
	}
	r.logCounts(slog.LevelWarn, "dropped datagrams", dropAttrs(up, down))
}

func dropAttrs(up, down Drops) []slog.Attr {
	if up.Total()+down.Total() == 0 {
		return nil
	}
	return []slog.Attr{slog.GroupAttrs("up", Attrs(up.All())...), slog.GroupAttrs("down", Attrs(down.All())...)}
}

// logCounts writes a log line, unless it would have no attributes.
func (r *Recorder) logCounts(level slog.Level, message string, attrs []slog.Attr) {
	if len(attrs) > 0 {
		r.log.LogAttrs(context.Background(), level, message, attrs...)
	}
}

func subtract(counts, before []int64) {
	for i := range counts {
		counts[i] -= before[i]
	}
}
