package sock

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Waking for each datagram of a busy flow costs more than forwarding it. So a
// socket that wakes its poller very often is read on a timer instead, for as
// long as that does not slow its senders: one that waits for each answer would
// be slowed, and goes back to being read at once.
const (
	gatherPause = 300 * time.Microsecond // the most that a datagram waits

	paceWindow = 8 * time.Millisecond // over which a socket's traffic is judged
	busyWakes  = 128                  // in a window: 16,000 a second
	// heavyBytes in a window would fill a third of Linux's default receive
	// buffer in one pause, with its overhead. Such traffic is batched already.
	heavyBytes = 2 << 20

	longestHoldOff = time.Second
)

// A pace is what is known of a socket's recent traffic.
type pace struct {
	since time.Time // the start of the window
	wakes int
	haul

	gathering bool
	baseline  int // messages in the window before gathering began
	holdOff   time.Duration
	notBefore time.Time
}

// judge counts a read, and reports whether the socket should be gathering.
func (p *pace) judge(now time.Time, got haul) bool {
	p.wakes++
	p.messages += got.messages
	p.bytes += got.bytes
	elapsed := now.Sub(p.since)
	if elapsed < paceWindow {
		return p.gathering
	}

	scale := func(n int) int { return int(int64(n) * int64(paceWindow) / int64(elapsed)) }
	messages, heavy := scale(p.messages), scale(p.bytes) > heavyBytes
	switch {
	case !p.gathering: // errors wake it too, and bring no message
		p.gathering = min(scale(p.wakes), messages) >= busyWakes && !heavy && now.After(p.notBefore)
		p.baseline = messages
	case messages < p.baseline*3/4 || heavy:
		p.gathering = false
		p.notBefore = now.Add(p.holdOff)
		p.holdOff = min(max(paceWindow, 2*p.holdOff), longestHoldOff)
	default:
		p.holdOff = 0
	}
	p.since, p.wakes, p.haul = now, 0, haul{}
	return p.gathering
}

// A gatherer reads a poller's busy sockets after each pause.
type gatherer struct {
	alarm   *alarm
	sockets []*packets
}

// consider takes over a socket that was just woken, if it is busy.
func (g *gatherer) consider(p *packets, got haul) {
	if p.pace.gathering || !p.pace.judge(time.Now(), got) {
		return
	}
	p.watch(0)
	if g.sockets = append(g.sockets, p); len(g.sockets) == 1 {
		g.alarm.Within(gatherPause)
	}
}

func (g *gatherer) Wake() {
	pause := gatherPause
	g.sockets = slices.DeleteFunc(g.sockets, func(p *packets) bool {
		got := p.receive()
		if got.messages == inboxSize {
			pause = 0 // there is more
		}
		if p.pace.judge(time.Now(), got) {
			return false
		}
		p.watch(unix.EPOLLIN)
		return true
	})
	if len(g.sockets) > 0 {
		g.alarm.Within(pause)
	}
}
