package listener

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// reportDelay lets the first report cover more than one datagram.
	reportDelay = 100 * time.Millisecond
	reportPause = 10 * time.Second
)

// A reporter logs what a listener has lost, at a bounded pace and off the data
// path. It ticks only while there is something to tell.
type reporter struct {
	listener *Listener
	due      atomic.Bool
	cause    atomic.Pointer[error] // of the latest failure
	refusal  atomic.Pointer[error] // the cause of the latest refusal that has one

	mu       sync.Mutex
	timer    *time.Timer
	stopped  bool
	reported time.Time
	told     Stats
}

// notice says that a counter of losses has moved, or that err happened.
func (r *reporter) notice(err error) {
	if err != nil {
		r.cause.Store(new(err))
	}
	if r.due.Load() || r.due.Swap(true) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		wait := max(reportDelay, reportPause-time.Since(r.reported))
		r.timer, r.reported = time.AfterFunc(wait, r.report), time.Now().Add(wait)
	}
}

func (r *reporter) report() {
	r.due.Store(false)
	now := r.listener.Stats() // which waits for writers, and they may call notice
	r.mu.Lock()
	before := r.told
	r.told = now
	r.mu.Unlock()

	r.reportDrops(before, now)
	subtract(now.Refusals[:], before.Refusals[:])
	now.Refusals[InOutage] = 0
	turned := appendCount(Attrs(now.Refusals.All()), "overrun", now.Overrun-before.Overrun)
	if cause := r.refusal.Swap(nil); cause != nil {
		turned = append(turned, slog.Any("error", *cause))
	}
	r.log(slog.LevelWarn, "turned connections away", turned)
	if cause := r.cause.Swap(nil); cause != nil {
		r.log(slog.LevelWarn, "cannot relay", append(appendCount(nil, "failed", now.Failed-before.Failed), slog.Any("error", *cause)))
	}

	counters := &r.listener.counters
	r.log(slog.LevelWarn, "weir is out of descriptors or local ports, and has ended idle UDP flows to make room",
		appendCount(nil, "evicted", counters.evictedByHost.Swap(0)))
	if up, down := counters.up.shortOfMemory.Swap(false), counters.down.shortOfMemory.Swap(false); up || down {
		r.listener.log.Warn("delayed streams are slowed, because they have used up their share of the memory setting")
	}
}

// reportDrops warns of the datagrams that weir failed to deliver. It leaves out the losses that
// were asked for, and mentions a full queue only once: that is how a limit holds for UDP.
func (r *reporter) reportDrops(before, now Stats) {
	up, down := now.Up.Drops, now.Down.Drops
	if before.Up.Drops[QueueFull]+before.Down.Drops[QueueFull] == 0 {
		r.log(slog.LevelInfo, "datagrams come faster than the limit, and the excess is dropped; the status counts them from here on",
			dropAttrs(Drops{QueueFull: up[QueueFull]}, Drops{QueueFull: down[QueueFull]}))
	}
	subtract(up[:], before.Up.Drops[:])
	subtract(down[:], before.Down.Drops[:])
	for _, intended := range [...]DropReason{QueueFull, Lost, Outage} {
		up[intended], down[intended] = 0, 0
	}
	r.log(slog.LevelWarn, "dropped datagrams", dropAttrs(up, down))
}

func dropAttrs(up, down Drops) []slog.Attr {
	if up.Total()+down.Total() == 0 {
		return nil
	}
	return []slog.Attr{slog.GroupAttrs("up", Attrs(up.All())...), slog.GroupAttrs("down", Attrs(down.All())...)}
}

// log writes a line, unless it has no attributes.
func (r *reporter) log(level slog.Level, message string, attrs []slog.Attr) {
	if len(attrs) > 0 {
		r.listener.log.LogAttrs(context.Background(), level, message, attrs...)
	}
}

// stop writes a report that is due, so that a short run too says what went wrong.
func (r *reporter) stop() {
	r.mu.Lock()
	due := r.timer != nil && r.timer.Stop()
	r.stopped = true
	r.mu.Unlock()
	if due {
		r.report()
	}
}

func subtract(counts, before []int64) {
	for i := range counts {
		counts[i] -= before[i]
	}
}
