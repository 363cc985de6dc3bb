package logqueue

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// These tests run on simulated time, and fail if a goroutine is still running when they end.

type entry struct {
	Time  time.Time
	Level string
	Msg   string
	Proxy string
	Lines int64
	Group struct{ Number int }
}

// A sink is a log destination that decodes JSON lines. Each write blocks until opened is closed, and
// then takes the time given by delay.
type sink struct {
	opened  chan struct{}
	delay   time.Duration
	entries []entry
}

func (s *sink) Write(text []byte) (int, error) {
	<-s.opened
	time.Sleep(s.delay)
	var e entry
	err := json.Unmarshal(text, &e)
	s.entries = append(s.entries, e)
	return len(text), err
}

func newBlockedLogger(level slog.Level) (Logger, *sink) {
	s := &sink{opened: make(chan struct{})}
	return Wrap(slog.New(slog.NewJSONHandler(s, &slog.HandlerOptions{Level: level}))), s
}

func TestLinesKeepTheirOrderTimeAndAttributes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, sink := newBlockedLogger(slog.LevelInfo)
		derived, start := log.With("proxy", "web").WithGroup("group"), time.Now()
		for i := range 10 {
			derived.Info("hello", "number", i)
			derived.Debug("below the level")
			time.Sleep(time.Second)
		}
		close(sink.opened)
		log.Flush()
		if len(sink.entries) != 10 {
			t.Fatalf("got %+v", sink.entries)
		}
		for i, e := range sink.entries {
			if e.Group.Number != i || e.Proxy != "web" || e.Time.Sub(start) != time.Duration(i)*time.Second {
				t.Errorf("line %d is %+v", i, e)
			}
		}
	})
}

func TestDroppedLinesAreCountedAndReportedInTheirPlace(t *testing.T) {
	for level, wantLevel := range map[slog.Level]string{slog.LevelInfo: "WARN", slog.LevelError: "ERROR"} {
		synctest.Test(t, func(t *testing.T) {
			log, sink := newBlockedLogger(level)
			const total = 40
			megabyte := strings.Repeat("x", 1<<20)
			for i := range total {
				log.Error(fmt.Sprint(i), slog.Group("padding", "text", megabyte))
			}
			close(sink.opened)
			synctest.Wait()
			log.Error("afterwards")
			synctest.Wait()

			const kept = capacity >> 20
			if log.Dropped() != total-kept || len(sink.entries) != kept+2 {
				t.Fatalf("%d lines were dropped, and %d written", log.Dropped(), len(sink.entries))
			}
			last, report, next := sink.entries[kept-1], sink.entries[kept], sink.entries[kept+1]
			if last.Msg != fmt.Sprint(kept-1) || report.Lines != total-kept || report.Level != wantLevel || next.Msg != "afterwards" {
				t.Errorf("around the gap are %+v", sink.entries[kept-1:])
			}
		})
	}
}

func TestFlushesWaitForABoundedTimeInAll(t *testing.T) {
	for name, c := range map[string]struct{ perLine, want time.Duration }{
		"a reader that keeps up": {30 * time.Millisecond, 3 * time.Second},
		"a slow reader":          {300 * time.Millisecond, flushTimeout},
		"a stuck reader":         {time.Minute, StallTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			log, sink := newBlockedLogger(slog.LevelInfo)
			sink.delay = c.perLine
			close(sink.opened)
			for range 100 {
				log.Info("hello")
			}
			start := time.Now()
			log.Flush()
			log.Flush()
			if waited := time.Since(start); waited != c.want {
				t.Errorf("Flush waited %v for %s, want %v", waited, name, c.want)
			}
			time.Sleep(101 * c.perLine)
		})
	}
}

func TestWrappingTwiceUsesOneQueue(t *testing.T) {
	log := Wrap(nil)
	derived := log.With("proxy", "web")
	if again := Wrap(derived); again.Logger != derived || again.queue != log.queue {
		t.Error("the logger was wrapped again")
	}
}
