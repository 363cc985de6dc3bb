package relay

import (
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Reading slowly is not enough to hold a sender back. If it is offered a large receive window, its
// kernel takes megabytes from the application. The application is then not woken for minutes, and a
// server such as nginx times out. So a throttled socket gets small segments, and a receive window that
// is only as large as its rate needs.
const (
	// slowRate is the highest fair share at which a connection starts with small segments.
	slowRate = 100 * shaper.Mbit
	// firstWindow is offered to an upstream whose fair share is above verySlowRate. It takes a short
	// response at once, whose end would otherwise be lost if the server reset right after writing it.
	firstWindow = 20_000
	// Up to verySlowRate, the first window is as small as possible. With firstWindow, the server's
	// send buffer can grow to 1 MB, which takes too long to drain once a few connections share that rate.
	verySlowRate = 500 * shaper.Kbit
	// windowInterval is the least time over which a stream's rate is measured, between two resizes.
	windowInterval = 100 * time.Millisecond
	// minRemoteWindow lets a distant sender use spare capacity at once, as it could on a new connection.
	minRemoteWindow = 5 * fault.SegmentSize
	// nearbyRoundTrip is so short that even the smallest window can carry slowRate.
	nearbyRoundTrip = 300 * time.Microsecond
)

// SocketSizing returns the segment size and first window for a socket whose data will be one more flow of a shaper.
func SocketSizing(s *shaper.Shaper, client shaper.Client, class *shaper.Class) sock.Sizing {
	rate, quantum := s.FairShare(client, class)
	if rate == 0 || rate > slowRate {
		return sock.Sizing{}
	}
	sizing := sock.Sizing{Quantum: int32(max(1, quantum))}
	if rate > verySlowRate {
		sizing.Window = firstWindow
	}
	return sizing
}

// A receiveWindow is the state for sizing the window of a direction's source.
type receiveWindow struct {
	limited bool // while false, the window is left to the kernel's autotuning
	// The time and the stream offset at which the current measurement began.
	since  time.Duration
	offset int64
}

// keepWindowSmall is called before the first read from a socket whose share is slow.
// If the sender is nearby, autotuning would otherwise grow the window tenfold within a few reads.
func (d *direction) keepWindowSmall() {
	if d.src.RoundTrip() < nearbyRoundTrip {
		d.src.LimitWindow(0)
		d.startLimitingWindow()
	}
}

func (d *direction) startLimitingWindow() {
	if !d.window.limited {
		d.window = receiveWindow{true, d.now(), d.offset}
	}
}

// resizeWindow fits the window to the stream's rate. pending is the bytes that wait in the source.
// A stream that has carried little is left alone, since its sender is not running ahead.
func (d *direction) resizeWindow(pending int) {
	if !d.window.limited || d.offset-d.window.offset+int64(pending) < 2*fault.SegmentSize {
		return
	}
	now := d.now()
	if elapsed := now - d.window.since; elapsed >= windowInterval {
		measured := shaper.Rate(float64(d.offset-d.window.offset) / elapsed.Seconds())
		roundTrip := d.src.RoundTrip()
		window := d.shaped.Window(roundTrip, measured)
		if roundTrip >= nearbyRoundTrip {
			window = max(window, minRemoteWindow)
		}
		d.src.LimitWindow(window)
		d.window = receiveWindow{true, now, d.offset}
	}
}
