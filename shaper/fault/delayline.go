package fault

import (
	"math"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/queue"
)

// Never is the due time of an empty delay line. It is later than any other time.
const Never time.Duration = math.MaxInt64

// A Source holds the bytes of a stream, which can be copied first and consumed afterwards.
type Source interface {
	// Peek copies the next bytes into p without consuming them, and returns their number.
	Peek(p []byte) int
	// Discard consumes n bytes that Peek has returned.
	Discard(n int)
}

// A DelayLine is a FIFO of datagrams, or of chunks of a stream, each with the time at which it is
// due to leave. A chunk that is due before the one ahead of it leaves together with that one.
// The zero value is an empty line.
type DelayLine struct {
	chunks   queue.FIFO[chunk]
	consumed int // the bytes of the first chunk that have already left
	bytes    int
}

type chunk struct {
	*buffer.Buffer
	due time.Duration
}

// Bytes returns the number of bytes in the line.
func (l *DelayLine) Bytes() int { return l.bytes }

// Due returns when the first chunk may leave, or [Never] if the line is empty.
func (l *DelayLine) Due() time.Duration {
	if l.chunks.Len() == 0 {
		return Never
	}
	return l.chunks.Oldest().due
}

// First returns the bytes that are left of the first chunk. The line must not be empty.
func (l *DelayLine) First() []byte { return l.chunks.Oldest().Bytes[l.consumed:] }

// Peek copies from the first chunk, as a [Source] does. The line must not be empty.
func (l *DelayLine) Peek(p []byte) int { return copy(p, l.First()) }

// Discard removes the first n bytes of a stream.
func (l *DelayLine) Discard(n int) {
	l.bytes -= n
	l.consumed += n
	for l.chunks.Len() > 0 && l.consumed >= len(l.chunks.Oldest().Bytes) {
		first := l.chunks.PopOldest()
		l.consumed -= len(first.Bytes)
		first.Put()
	}
}

// Append adds a copy of a few bytes that are due at once. They count against no memory limit.
func (l *DelayLine) Append(p []byte) {
	if len(p) > 0 {
		b := buffer.Get(len(p))
		copy(b.Bytes, p)
		l.push(b, 0)
	}
}

// Fill moves up to n bytes from src into the line, and returns how many it moved. It reports false
// if the account has no memory left. An empty line always takes some bytes, so that a stream
// never stops for good.
func (l *DelayLine) Fill(src Source, n int, memory *queue.Account, due time.Duration) (moved int, ok bool) {
	alloc := buffer.Alloc
	if l.bytes == 0 {
		alloc = buffer.AllocOrMin
	}
	// Buffers come in size classes, so one may take twice the memory that is asked for.
	b := alloc(memory, min(n, buffer.MaxSize, max(buffer.MinSize, memory.Available()/2)))
	if b == nil {
		return 0, false
	}
	if moved = src.Peek(b.Bytes); moved == 0 {
		b.Put()
		return 0, true
	}
	src.Discard(moved)
	b.Bytes = b.Bytes[:moved]
	l.push(b, due)
	return moved, true
}

// Clear empties the line.
func (l *DelayLine) Clear() { l.Discard(l.bytes) }

func (l *DelayLine) push(b *buffer.Buffer, due time.Duration) {
	if l.chunks.Len() > 0 {
		due = max(due, l.chunks.Newest().due)
	}
	l.chunks.Push(chunk{b, due})
	l.bytes += len(b.Bytes)
}

// pop removes the first datagram. The caller must put its buffer back.
func (l *DelayLine) pop() *buffer.Buffer {
	b := l.chunks.PopOldest().Buffer
	l.bytes -= len(b.Bytes)
	return b
}

// expedite makes every chunk due no later than deadline.
func (l *DelayLine) expedite(deadline time.Duration) {
	for i := l.chunks.Len() - 1; i >= 0 && l.chunks.At(i).due > deadline; i-- {
		l.chunks.At(i).due = deadline
	}
}
