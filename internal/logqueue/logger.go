// Package logqueue puts a bounded queue in front of a logger, so that code which logs
// never waits for the log's destination.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
)

// A Logger queues its lines, and writes them in order on a goroutine that exists only
// while there are some. Each line keeps the time at which it was logged. When the
// queue is full, lines are dropped, and a line in their place says how many.
//
// A line is formatted after the call has returned, so the caller must not change what
// its attributes point to. A Logger is safe for concurrent use.
type Logger struct {
	*slog.Logger
	queue *queue
}

// Wrap returns a logger that writes to log, or that discards its lines if log is nil.
// If log already has a queue, the result uses that one.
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

// Flush waits until the queue is empty. It gives up when the destination has taken no
// line for [StallTimeout], or after five seconds. Repeated calls share those limits
// until the queue has been empty, so several steps of a shutdown may each call it.
func (l Logger) Flush() { l.queue.flush() }

// A handler adds records to a queue.
type handler struct {
	queue *queue
	// destination is called only by the queue's goroutine, because a handler may hold
	// the same lock in WithAttrs and WithGroup that it holds while it writes.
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

// These are about the sizes of a queued line and of a slog.Attr, without their strings.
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
