package listener

import (
	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/queue"
)

// A readAhead holds what a policed stream has sent beyond its rate. Left in the
// socket, it would slow the sender, who then might never overrun a queue that
// is larger than the socket's buffer.
type readAhead struct {
	chunks queue.FIFO[*buffer.Buffer]
	taken  int // of the oldest chunk
	size   int
	memory buffer.Budget
}

// fill takes one chunk from src, and reports whether it did.
func (a *readAhead) fill(src sock.Stream, memory buffer.Budget) bool {
	n, _ := src.Pending()
	if n == 0 {
		return false
	}
	chunk := buffer.Hold(memory, min(n, buffer.Max))
	if chunk == nil {
		return false
	}
	if n = src.Peek(chunk.Bytes); n == 0 {
		chunk.Release(memory)
		return false
	}
	src.Discard(n)
	chunk.Bytes = chunk.Bytes[:n]
	a.chunks.Push(chunk)
	a.size += n
	a.memory = memory
	return true
}

// Peek copies from the oldest chunk.
func (a *readAhead) Peek(p []byte) int { return copy(p, (*a.chunks.Oldest()).Bytes[a.taken:]) }

// Discard drops the first n bytes.
func (a *readAhead) Discard(n int) {
	a.size -= n
	a.taken += n
	for a.chunks.Len() > 0 && a.taken >= len((*a.chunks.Oldest()).Bytes) {
		chunk := a.chunks.PopOldest()
		a.taken -= len(chunk.Bytes)
		chunk.Release(a.memory)
	}
}
