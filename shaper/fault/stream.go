package fault

import (
	"cmp"

	"github.com/weir/weir/internal/buffer"
)

// An Outcome says what [Stage.AddBytes] did with the bytes of a stream.
type Outcome uint8

// The outcomes.
const (
	Delayed       Outcome = iota // the bytes are in the delay line
	Retransmitted                // likewise, and they begin with a lost segment, so they are due a round trip later
	Discarded                    // the state is Blackhole, so the stream now has a gap
	NoMemory                     // nothing was taken, and the delay line must empty a little first
)

// DelaysStream reports whether a stream's next bytes must go through the delay line.
func (s *Stage) DelaysStream() bool {
	return s.Line.bytes > 0 || s.settings.Delay > 0 || s.settings.Loss > 0
}

// PassesStream reports whether a stream's next bytes may be written directly, without [Stage.AddBytes].
func (s *Stage) PassesStream() bool { return !s.DelaysStream() && s.settings.State != Blackhole }

// AddBytes takes up to n bytes from src, which is at the given offset of its stream.
//
// TCP cannot lose bytes. A lost segment instead arrives one round trip late, as its
// retransmission would, and blocks all that is behind it in the delay line.
func (s *Stage) AddBytes(src Source, offset int64, n int) (taken int, outcome Outcome) {
	if s.settings.State == Blackhole {
		b := buffer.Get(min(n, buffer.DefaultSize))
		defer b.Put()
		if taken = src.Peek(b.Bytes); taken > 0 {
			src.Discard(taken)
		}
		return taken, Discarded
	}

	n, lost := s.random().nextRun(s.settings, offset, min(n, buffer.MaxSize))
	s.segmentLost = s.segmentLost || lost // nextRun reports a loss only once, even if nothing is taken now
	due := s.clock() + s.rng.delay(s.settings)
	if s.segmentLost {
		due += s.settings.retransmitDelay()
	}
	switch taken, ok := s.Line.Fill(src, n, s.memory, due); {
	case !ok:
		return 0, NoMemory
	case taken > 0 && s.segmentLost:
		s.segmentLost = false
		return taken, Retransmitted
	default:
		return taken, Delayed
	}
}

// WriteSize returns how many of n bytes may go in the stream's next write, under [Slicing].
func (s *Stage) WriteSize(n int) int {
	if s.settings.SliceSpread > 0 {
		return min(n, s.random().sliceSize(s.settings.Slicing))
	}
	return min(n, cmp.Or(s.settings.Slice, n))
}

// Wrote starts the pause that follows each write, if there is one.
func (s *Stage) Wrote() {
	if s.settings.SlicePause > 0 {
		s.pauseEnd = s.clock() + s.settings.SlicePause
	}
}

// Paused reports whether the pause after the last write is still running.
func (s *Stage) Paused() bool {
	if s.pauseEnd != 0 && s.pauseEnd <= s.clock() {
		s.pauseEnd = 0
	}
	return s.pauseEnd != 0
}
