package listener

import (
	"testing"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

type endlessSource struct{}

func (endlessSource) Peek(p []byte) int { return len(p) }
func (endlessSource) Discard(int)       {}

func TestStuckSpoolsLeaveRoomForTheNext(t *testing.T) {
	const limit, stuck = 8 << 20, 25
	memory := queue.NewMemory(limit)
	for range stuck {
		line, share := new(spool), &queue.Account{Memory: memory}
		for room := true; room; {
			_, room = line.fill(endlessSource{}, buffer.MaxSize, share, 0)
		}
	}
	if left := limit - memory.Used(); left < limit/stuck*3/4 {
		t.Errorf("%d bytes are left, want about %d", left, limit/stuck)
	}
}

func TestALossWaitsForRoomInTheLine(t *testing.T) {
	memory := queue.NewMemory(1 << 20)
	meter := shaper.NewScheduler(memory, nil).New(shaper.Settings{}).OpenStream(shaper.Client{}, nil, nil)
	d := direction{course: new(DirectionPolicy), counters: new(traffic), meter: meter}
	d.delay(endlessSource{}, fault.SegmentSize)

	d.course.Faults.Loss = 1
	memory.SetLimit(1)
	if _, room := d.delay(endlessSource{}, 100); room || d.counters.lostSegments.Load() != 0 {
		t.Fatalf("room is %t, and %d segments count as lost", room, d.counters.lostSegments.Load())
	}
	memory.SetLimit(1 << 20)
	before := clock()
	d.delay(endlessSource{}, 100)
	d.line.Discard(fault.SegmentSize)
	if late := d.line.due() - before; late < d.course.Faults.Recovery() || d.counters.lostSegments.Load() != 1 {
		t.Errorf("it is %v late, and %d segments count as lost", late, d.counters.lostSegments.Load())
	}
}
