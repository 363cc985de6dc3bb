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
	listener  *Listener
	due       atomic.Bool
	cause     atomic.Pointer[error] // the latest
	badHeader atomic.Pointer[error] // likewise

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
		r.timer = time.AfterFunc(max(reportDelay, reportPause-time.Since(r.reported)), r.report)
	}
}

func (r *reporter) report() {
	r.mu.Lock()
	r.due.Store(false)
	before, now, stopped := r.told, r.listener.Stats(), r.stopped
	r.told, r.reported = now, time.Now()
	r.mu.Unlock()
	if stopped {
		return
	}

	warn := func(message string, attrs []slog.Attr) {
		if len(attrs) > 0 {
			r.listener.fixtures.Log.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
		}
	}
	subtract(now.Up.Drops[:], before.Up.Drops[:])
	subtract(now.Down.Drops[:], before.Down.Drops[:])
	if up, down := now.Up.Drops, now.Down.Drops; up.Total()+down.Total() > 0 {
		warn("dropped datagrams", []slog.Attr{slog.GroupAttrs("up", Attrs(up.All())...), slog.GroupAttrs("down", Attrs(down.All())...)})
	}
	subtract(now.Refusals[:], before.Refusals[:])
	now.Refusals[InOutage] = 0
	turned := appendCount(Attrs(now.Refusals.All()), "overrun", now.Overrun-before.Overrun)
	if cause := r.badHeader.Swap(nil); cause != nil {
		turned = append(turned, slog.Any("error", *cause))
	}
	warn("turned connections away", turned)
	if cause := r.cause.Swap(nil); cause != nil {
		warn("cannot relay", append(appendCount(nil, "failed", now.Failed-before.Failed), slog.Any("error", *cause)))
	}
}

func (r *reporter) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	if r.timer != nil {
		r.timer.Stop()
	}
}

func subtract(counts, before []int64) {
	for i := range counts {
		counts[i] -= before[i]
	}
}
