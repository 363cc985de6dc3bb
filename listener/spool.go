package listener

import (
	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/queue"
)

// A spool holds bytes of a stream in weir's own memory, in chunks that each have
// a time to leave.
type spool struct {
	chunks queue.Line[*buffer.Buffer]
	taken  int // of the first chunk
	size   int
}

// fill takes up to n bytes from src, and returns how many. It reports false if
// there is no memory for them, which never happens to an empty spool.
func (s *spool) fill(src sock.Source, n int, memory *queue.Account, due instant) (int, bool) {
	take := buffer.Alloc
	if s.size == 0 {
		take = buffer.AllocOrMin
	}
	// A buffer may be twice the size that is asked for.
	chunk := take(memory, min(n, buffer.MaxSize, max(buffer.MinSize, memory.Available()/2)))
	if chunk == nil {
		return 0, false
	}
	if n = src.Peek(chunk.Bytes); n == 0 {
		chunk.Put()
		return 0, true
	}
	src.Discard(n)
	chunk.Bytes = chunk.Bytes[:n]
	s.push(chunk, due)
	return n, true
}

func (s *spool) push(chunk *buffer.Buffer, due instant) {
	s.chunks.Push(chunk, int64(due))
	s.size += len(chunk.Bytes)
}

// due returns when the first chunk leaves, or notSet.
func (s *spool) due() instant { return instant(s.chunks.Due()) }

// first returns what is left of the first chunk.
func (s *spool) first() []byte { return s.chunks.First().Bytes[s.taken:] }

// Peek copies from the first chunk.
func (s *spool) Peek(p []byte) int { return copy(p, s.first()) }

// Discard drops the first n bytes.
func (s *spool) Discard(n int) {
	s.size -= n
	s.taken += n
	for s.chunks.Len() > 0 && s.taken >= len(s.chunks.First().Bytes) {
		chunk := s.chunks.Pop()
		s.taken -= len(chunk.Bytes)
		chunk.Put()
	}
}
