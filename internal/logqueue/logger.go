// Package logqueue puts a bounded queue in front of a logger, so that logging never blocks on the
// log's destination.
//
// logger.go has the [slog.Handler] that adds records to the queue. queue.go has the queue and the
// goroutine that writes the records out.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// A Logger queues log lines and writes them in order, on a goroutine that runs only while the queue is
// not empty. Each line keeps the time at which it was logged. When the queue is full, new lines are
// dropped, and a warning that takes their place in the log gives their number.
//
// A line is formatted after the logging call has returned, so the caller must not modify anything that
// the line's attributes point to. A Logger is safe for concurrent use.
type Logger struct {
	*slog.Logger
	queue *queue
}

// Wrap returns a Logger that writes to log. If log is nil, the Logger discards all lines. If log
// already writes through a queue, the Logger uses that same queue.
func Wrap(log *slog.Logger) Logger {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	destination := log.Handler()
	if queued, ok := destination.(*handler); ok {
		return Logger{log, queued.queue}
	}
	q := &queue{root: destination}
	return Logger{slog.New(&handler{queue: q, destination: func() slog.Handler { return destination }}), q}
}

// Dropped returns how many lines have been dropped because the queue was full.
func (l Logger) Dropped() int64 { return l.queue.droppedTotal.Load() }

// Flush waits until the queue is empty. It gives up if no line is written for [StallTimeout], or after
// five seconds in total. Both timeouts run from the first Flush since the queue was last empty, so
// calling Flush at several steps of a shutdown does not multiply the wait.
func (l Logger) Flush() {
	for done, timeout := l.queue.flushWait(); timeout > 0; done, timeout = l.queue.flushWait() {
		select {
		case <-done:
			return
		case <-time.After(timeout):
		}
	}
}

// A handler adds records to a queue.
type handler struct {
	queue *queue
	// destination returns the wrapped handler, with this handler's attributes and groups applied. Only
	// the queue's goroutine calls it, because the wrapped handler's WithAttrs and WithGroup may need a
	// lock that is held during a blocked write.
	destination func() slog.Handler
}

func (h *handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.queue.root.Enabled(ctx, level)
}

func (h *handler) Handle(_ context.Context, record slog.Record) error {
	h.queue.add(line{record: record.Clone(), destination: h.destination, size: sizeOf(record)})
	return nil
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &handler{h.queue, sync.OnceValue(func() slog.Handler { return h.destination().WithAttrs(attrs) })}
}

func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{h.queue, sync.OnceValue(func() slog.Handler { return h.destination().WithGroup(name) })}
}

// These are the approximate sizes in bytes of a queued line and of a slog.Attr, excluding their
// strings.
const (
	lineOverhead = 320
	attrOverhead = 40
)

// sizeOf estimates the memory that a queued record holds.
func sizeOf(record slog.Record) int {
	size := lineOverhead + len(record.Message)
	for attr := range record.Attrs {
		size += sizeOfValue(attr.Value)
	}
	return size
}

func sizeOfValue(value slog.Value) int {
	size := attrOverhead
	switch value.Kind() {
	case slog.KindString:
		size += len(value.String())
	case slog.KindGroup:
		for _, attr := range value.Group() {
			size += sizeOfValue(attr.Value)
		}
	default:
	}
	return size
}
