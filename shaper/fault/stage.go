package fault

import (
	"time"

	"github.com/weir/weir/queue"
)

// A Clock returns the time since some fixed moment. It never goes back.
type Clock func() time.Duration

// A Stage impairs one direction of one TCP connection or UDP flow. For datagrams, use
// [Stage.AddDatagrams] and [Stage.Release]. For a stream, use [Stage.AddBytes], and read from Line.
// A stage is not safe for concurrent use.
type Stage struct {
	// Line holds the delayed data, in order.
	Line DelayLine
	// reordered holds the datagrams that those in Line may overtake.
	reordered DelayLine

	settings *Settings
	clock    Clock
	memory   *queue.Account
	seed     uint64
	rng      *rng // nil until it is first needed, since most connections have no impairment

	segmentLost bool          // the stream's next bytes begin with a lost segment
	pauseEnd    time.Duration // the end of the pause after a slice, or zero
}

// NewStage returns an empty stage. The data that it holds counts against memory. The caller
// must not change settings afterwards, and must call [Stage.Clear] at the end.
func NewStage(settings *Settings, seed uint64, clock Clock, memory *queue.Account) Stage {
	return Stage{settings: settings, seed: seed, clock: clock, memory: memory}
}

// Set replaces the settings. If the delay is now shorter, data that is already in the
// stage leaves no later than it would if it had just arrived.
func (s *Stage) Set(settings *Settings) {
	old, now := s.settings, s.clock()
	s.settings = settings
	if settings.LongestDelay() < old.LongestDelay() || settings.reorderDelay() < old.reorderDelay() {
		s.Line.expedite(now + settings.LongestDelay())
		s.reordered.expedite(now + settings.LongestDelay() + settings.reorderDelay())
	}
	s.pauseEnd = min(s.pauseEnd, now+settings.SlicePause)
}

// Len returns the number of datagrams, or of chunks of a stream, that the stage holds.
func (s *Stage) Len() int { return s.Line.chunks.Len() + s.reordered.chunks.Len() }

// Due returns when the stage should next be looked at: at the end of a pause, or when
// its next data may leave. It returns [Never] if there is neither.
func (s *Stage) Due() time.Duration {
	if s.pauseEnd != 0 {
		return s.pauseEnd
	}
	return s.nextLine().Due()
}

// Clear discards all data in the stage.
func (s *Stage) Clear() {
	s.Line.Clear()
	s.reordered.Clear()
}

func (s *Stage) nextLine() *DelayLine {
	if s.reordered.Due() < s.Line.Due() {
		return &s.reordered
	}
	return &s.Line
}

func (s *Stage) random() *rng {
	if s.rng == nil {
		s.rng = newRNG(s.seed)
	}
	return s.rng
}
