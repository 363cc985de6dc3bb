package listener

import (
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Reading slowly is not enough to hold a sender back. If it is offered a large receive window,
// its kernel takes megabytes from the application, which then is not woken for minutes and
// gives up. So a throttled socket starts with a small window, which grows only with its rate.
const (
	// slowRate is the fair rate up to which a connection starts with a small window.
	slowRate = 100 * shaper.Mbit
	// windowInterval is the least time over which a stream's rate is measured.
	windowInterval = 100 * time.Millisecond
)

// throttleOf returns how a socket should start that feeds one more flow of a shaper.
func throttleOf(s *shaper.Shaper, id shaper.Client, class *shaper.Class) sock.Throttle {
	if rate, turn := s.FairShare(id, class); rate > 0 && rate <= slowRate {
		return sock.ThrottleFor(turn)
	}
	return 0
}

// A receiveWindow sizes the window of one direction's source. The zero value leaves it to the system.
type receiveWindow struct {
	throttled bool // the direction has had to wait for the shaper

	measuredAt instant
	taken      int64 // by then
}

// sizeWindow is called when so many bytes are ready in the source.
func (d *direction) sizeWindow(ready int) {
	w := &d.window
	if !w.throttled || ready < 2*fault.SegmentSize {
		return
	}
	now := clock()
	if elapsed := now - w.measuredAt; elapsed >= windowInterval {
		measured := shaper.Rate(float64(d.taken-w.taken) / elapsed.Seconds())
		d.src.LimitWindow(d.meter.Window(d.src.RoundTrip(), measured))
		w.measuredAt, w.taken = now, d.taken
	}
}

// nearby is the round trip below which even the smallest window allows the highest slow rate.
const nearby = 300 * time.Microsecond

// keepWindowSmall is called before a connection that started slowly is first read. If its sender is
// nearby, the first few reads would be enough for the system to grow the window tenfold.
func (d *direction) keepWindowSmall() {
	if d.src.RoundTrip() < nearby {
		d.src.LimitWindow(0)
		d.window.throttle(0)
	}
}

// throttle notes that the direction waits for the shaper.
func (w *receiveWindow) throttle(taken int64) {
	if !w.throttled {
		w.throttled, w.measuredAt, w.taken = true, clock(), taken
	}
}
