package fault

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/queue"
)

type endlessSource struct{}

func (endlessSource) Peek(p []byte) int { return len(p) }
func (endlessSource) Discard(int)       {}

func TestStuckDelayLinesLeaveMemoryForTheNext(t *testing.T) {
	const limit, stuck = 8 << 20, 25
	memory := queue.NewMemory(limit)
	for range stuck {
		line, account := new(DelayLine), &queue.Account{Memory: memory}
		for ok := true; ok; {
			_, ok = line.Fill(endlessSource{}, buffer.MaxSize, account, 0)
		}
	}
	if left := limit - memory.Used(); left < limit/stuck*3/4 {
		t.Errorf("%d bytes are left, want about %d", left, limit/stuck)
	}
}

// testStage returns a stage on a clock that the test sets.
func testStage(settings Settings) (stage *Stage, now *time.Duration, memory *queue.Memory) {
	now, memory = new(time.Second), queue.NewMemory(1<<20)
	return new(NewStage(&settings, 1, func() time.Duration { return *now }, &queue.Account{Memory: memory})), now, memory
}

func TestALostSegmentStaysLostWhileItWaitsForMemory(t *testing.T) {
	stage, now, memory := testStage(Settings{})
	stage.AddBytes(endlessSource{}, 0, SegmentSize)

	settings := &Settings{Loss: 1}
	stage.Set(settings)
	memory.SetLimit(1)
	if n, outcome := stage.AddBytes(endlessSource{}, SegmentSize, 100); n != 0 || outcome != NoMemory {
		t.Fatalf("it took %d bytes, with outcome %d", n, outcome)
	}
	memory.SetLimit(1 << 20)
	_, outcome := stage.AddBytes(endlessSource{}, SegmentSize, 100)
	stage.Line.Discard(SegmentSize)
	if late := stage.Due() - *now; late < settings.retransmitDelay() || outcome != Retransmitted {
		t.Errorf("it is %v late, with outcome %d", late, outcome)
	}
}

func TestDatagramsLeaveWhenDueAndFollowAShorterDelay(t *testing.T) {
	stage, now, memory := testStage(Settings{Delay: time.Hour, Reorder: 1})
	stage.AddDatagrams([][]byte{[]byte("reordered")})
	stage.Set(&Settings{Delay: time.Hour, Reorder: 1e-12})
	stage.AddDatagrams([][]byte{[]byte("first"), nil})
	stage.Set(&Settings{Delay: time.Second, Reorder: 1e-12})

	for _, step := range []struct {
		after time.Duration
		want  string
	}{{time.Second - 1, ""}, {1, "first;;"}, {DefaultReorderDelay - 1, ""}, {1, "reordered;"}} {
		*now += step.after
		got := ""
		stage.Release(func(datagrams [][]byte) {
			for _, d := range datagrams {
				got += string(d) + ";"
			}
		})
		if got != step.want {
			t.Errorf("at %v it released %q, want %q", *now, got, step.want)
		}
	}
	if stage.Due() != Never || memory.Used() != 0 {
		t.Errorf("%d datagrams and %d bytes are left", stage.Len(), memory.Used())
	}
}
