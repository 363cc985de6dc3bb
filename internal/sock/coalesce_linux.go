package sock

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Read coalescing works like interrupt moderation in a network card. Waking up for each datagram of a
// busy flow costs more than forwarding the datagram, so a socket that wakes its poller very often is
// read on a timer instead. If its traffic then falls, the senders were probably waiting for replies
// and are slowed by the timer, so the socket returns to being read on each event.
const (
	// coalesceInterval is the time between reads, and so the longest that coalescing delays a
	// datagram.
	coalesceInterval = 300 * time.Microsecond

	// sampleWindow is the period over which a socket's traffic is measured.
	sampleWindow = 8 * time.Millisecond
	// busyWakeups in one sampleWindow, or 16,000 a second, start coalescing.
	busyWakeups = 128
	// More than heavyBytes in one sampleWindow rule out coalescing. At that rate, one coalesceInterval
	// would fill a third of Linux's default receive buffer, including overhead. Such traffic already
	// arrives in batches.
	heavyBytes = 2 << 20

	// maxHoldOff caps the exponential backoff between attempts to coalesce.
	maxHoldOff = time.Second
)

// trafficStats measures a socket's recent traffic, and decides whether to coalesce its reads.
type trafficStats struct {
	since   time.Time // The start of the current sample window.
	wakeups int
	batchSize

	coalescing bool
	baseline   int           // The messages in the last window before coalescing began.
	holdOff    time.Duration // How long to wait after the next failed attempt to coalesce.
	notBefore  time.Time     // The earliest time for the next attempt.
}

// update records one read, and reports whether the socket's reads should be coalesced.
func (s *trafficStats) update(now time.Time, got batchSize) bool {
	s.wakeups++
	s.messages += got.messages
	s.bytes += got.bytes
	elapsed := now.Sub(s.since)
	if elapsed < sampleWindow {
		return s.coalescing
	}

	scale := func(n int) int { return int(int64(n) * int64(sampleWindow) / int64(elapsed)) }
	messages, heavy := scale(s.messages), scale(s.bytes) > heavyBytes
	switch {
	case !s.coalescing:
		// ICMP errors also cause wake-ups, so the number of messages must be high too.
		s.coalescing = min(scale(s.wakeups), messages) >= busyWakeups && !heavy && now.After(s.notBefore)
		s.baseline = messages
	case messages < s.baseline*3/4 || heavy:
		s.coalescing = false
		s.notBefore = now.Add(s.holdOff)
		s.holdOff = min(max(sampleWindow, 2*s.holdOff), maxHoldOff)
	default:
		s.holdOff = 0
	}
	s.since, s.wakeups, s.batchSize = now, 0, batchSize{}
	return s.coalescing
}

// A coalescer reads the busy sockets of one poller on a timer. Only the poller's goroutine uses it.
type coalescer struct {
	alarm   *alarm
	sockets []*packetConn
}

// observe records a read that followed an epoll event. If the socket has become busy, observe turns
// off the socket's events and starts reading it on the timer.
func (c *coalescer) observe(p *packetConn, got batchSize) {
	if p.stats.coalescing || !p.stats.update(time.Now(), got) {
		return
	}
	p.setInterest(0)
	c.sockets = append(c.sockets, p)
	if len(c.sockets) == 1 {
		c.alarm.Within(coalesceInterval)
	}
}

// Wake reads each busy socket once, and turns events back on for sockets that are no longer busy.
func (c *coalescer) Wake() {
	pause := coalesceInterval
	c.sockets = slices.DeleteFunc(c.sockets, func(p *packetConn) bool {
		got := p.receive()
		if got.messages == maxRecvMessages {
			pause = 0 // More messages are probably waiting, so read again at once.
		}
		if p.stats.update(time.Now(), got) {
			return false
		}
		p.setInterest(unix.EPOLLIN)
		return true
	})
	if len(c.sockets) > 0 {
		c.alarm.Within(pause)
	}
}
