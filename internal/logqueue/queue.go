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
	// capacity is the size of the queue in bytes, which is about 20,000 lines. That is enough to start
	// or stop the maximum number of proxies without losing a line, even if the writer gets no CPU time
	// meanwhile.
	capacity = 16 << 20

	// StallTimeout is how long a flush waits for a destination that accepts no line at all.
	StallTimeout = time.Second
	// flushTimeout is how long a flush waits in total for a destination that is slow but making
	// progress.
	flushTimeout = 5 * time.Second
)

// A line is a record that is waiting to be written.
type line struct {
	record      slog.Record
	destination func() slog.Handler
	size        int
}

// A queue holds the lines of a logger and of all loggers derived from it.
type queue struct {
	root         slog.Handler
	droppedTotal atomic.Int64

	// mu guards the remaining fields and the fields of writer. It is never held during a call to a
	// handler.
	mu    sync.Mutex
	lines list.List // The elements are of type line. The first is being written.
	size  int
	// unreported counts the lines dropped since the last drop report. While it is above zero all new
	// lines are dropped, so that the log has one large gap instead of many small ones.
	unreported int64
	writer     *writer // It is nil while the queue is empty.
}

// A writer is the state of one run of the goroutine that empties the queue.
type writer struct {
	done         chan struct{}
	firstFlush   time.Time // When the first flush began to wait for this run, or zero.
	lastProgress time.Time // The later of firstFlush and the time of the last written line.
}

// add queues a line, or drops it if the queue is full. It starts the writer if none is running.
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

// writeAll writes lines, beginning with first, until the queue is empty.
func (q *queue) writeAll(first line) {
	ctx := context.Background()
	for l, ok := first, true; ok; l, ok = q.next() {
		// Raise the level of a drop report if the log would filter out a warning.
		if l.record.Message == droppedMessage && !q.root.Enabled(ctx, l.record.Level) {
			l.record.Level = slog.LevelError
		}
		_ = l.destination().Handle(ctx, l.record) // There is nowhere to report a failure to log.
	}
}

// next removes the line that was just written, and returns the following line. If the queue is then
// empty, it marks the writer as done and returns false. It queues a drop report once half of the
// capacity is free again.
func (q *queue) next() (line, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.size -= q.lines.Remove(q.lines.Front()).(line).size
	if q.unreported > 0 && q.size <= capacity/2 {
		q.lines.PushBack(q.dropReport())
		q.unreported = 0
	}
	if q.lines.Len() == 0 {
		close(q.writer.done)
		q.writer = nil
		return line{}, false
	}
	q.writer.lastProgress = time.Now()
	return q.lines.Front().Value.(line), true
}

const droppedMessage = "log lines were dropped because the log was not read fast enough"

func (q *queue) dropReport() line {
	record := slog.NewRecord(time.Now(), slog.LevelWarn, droppedMessage, 0)
	record.AddAttrs(slog.Int64("lines", q.unreported))
	return line{record: record, destination: func() slog.Handler { return q.root }}
}

// flushWait returns a channel that is closed when the queue is empty, and the time that a flush may
// still wait for it.
func (q *queue) flushWait() (done <-chan struct{}, timeout time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	w := q.writer
	if w == nil {
		return nil, 0
	}
	if w.firstFlush.IsZero() {
		w.firstFlush = time.Now()
		w.lastProgress = w.firstFlush
	}
	return w.done, min(StallTimeout-time.Since(w.lastProgress), flushTimeout-time.Since(w.firstFlush))
}
