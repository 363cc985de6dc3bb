package logqueue

import (
	"container/list"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// capacity is in bytes. It holds about 20,000 lines, so a start or a stop of the most
	// proxies that weir allows loses none, even if the writer gets no CPU meanwhile.
	capacity = 16 << 20

	// StallTimeout is how long a destination may take no line before it counts as stuck.
	StallTimeout = time.Second
	// flushTimeout bounds a flush to a destination that is slow but not stuck.
	flushTimeout = 5 * time.Second
)

// A line is a record that waits to be written.
type line struct {
	record      slog.Record
	destination func() slog.Handler
	size        int
}

// A queue holds the lines of a logger and of all that are derived from it.
type queue struct {
	root         slog.Handler
	droppedTotal atomic.Int64

	mu    sync.Mutex // never held during a call to a handler
	lines list.List  // of line; the first is being written
	size  int
	// unreported counts the lines dropped since the last report. While it is above zero
	// all lines are dropped, so that the log has one gap and not one after each line.
	unreported int64
	writer     *writer // nil while the queue is empty
}

// A writer is the state of one run of the goroutine that empties the queue.
type writer struct {
	done       chan struct{}
	firstFlush time.Time // zero until a flush waits for it
	progress   time.Time // of the first flush or the last line, whichever is later
}

func (q *queue) add(l line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unreported > 0 || q.size >= capacity {
		q.unreported++
		q.droppedTotal.Add(1)
		return
	}
	q.lines.PushBack(l)
	q.size += l.size
	if q.writer == nil {
		q.writer = &writer{done: make(chan struct{})}
		go q.writeAll(l)
	}
}

// writeAll writes the first line of the queue, and then the others until none is left.
func (q *queue) writeAll(first line) {
	ctx := context.Background()
	for l, ok := first, true; ok; l, ok = q.next() {
		// A report of dropped lines must show in a log that takes only errors, too.
		if l.record.Message == droppedMessage && !q.root.Enabled(ctx, l.record.Level) {
			l.record.Level = slog.LevelError
		}
		_ = l.destination().Handle(ctx, l.record) // there is nowhere to report a log's error
	}
}

// next removes the line that has been written, and returns the following one. If there
// is none, it ends the writer.
func (q *queue) next() (line, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.size -= q.lines.Remove(q.lines.Front()).(line).size
	if q.unreported > 0 && q.size <= capacity/2 {
		q.lines.PushBack(q.reportOfDropped())
		q.unreported = 0
	}
	if q.lines.Len() == 0 {
		close(q.writer.done)
		q.writer = nil
		return line{}, false
	}
	q.writer.progress = time.Now()
	return q.lines.Front().Value.(line), true
}

const droppedMessage = "log lines were dropped because the log was not read fast enough"

func (q *queue) reportOfDropped() line {
	record := slog.NewRecord(time.Now(), slog.LevelWarn, droppedMessage, 0)
	record.AddAttrs(slog.Int64("lines", q.unreported))
	return line{record: record, destination: func() slog.Handler { return q.root }}
}

func (q *queue) flush() {
	for {
		done, timeout := q.flushWait()
		if timeout <= 0 {
			return
		}
		select {
		case <-done:
			return
		case <-time.After(timeout):
		}
	}
}

// flushWait returns what a flush waits for, and how much longer it may do so.
func (q *queue) flushWait() (done <-chan struct{}, timeout time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	w := q.writer
	if w == nil {
		return nil, 0
	}
	if w.firstFlush.IsZero() {
		w.firstFlush = time.Now()
		w.progress = w.firstFlush
	}
	return w.done, min(StallTimeout-time.Since(w.progress), flushTimeout-time.Since(w.firstFlush))
}
