package listener

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

const (
	// maxStep is the most that a direction moves before others have a turn, with
	// each write counted as leastWrite or more. It takes under a millisecond.
	maxStep    = 1 << 20
	leastWrite = 16 << 10

	// maxOverdue is how far a receiver may fall behind the delay line before the
	// sender is slowed. A hiccup then leaves no hole in the line.
	maxOverdue = 50 * time.Millisecond
)

// A state is how far a direction has come.
type state uint8

const (
	flowing  state = iota
	complete       // the source's FIN was passed on, after all of its data
	broken         // the source was cut short, or the destination is gone
	overran        // its queue, under overflow = "reset"
)

// A direction moves bytes from one socket to the other as the shaper grants
// them. Until then they stay in the source socket, whose full buffer is what
// slows the sender. If they are delayed, they then spend that time in the line.
type direction struct {
	src, dst sock.Stream
	shaper   *shaper.Shaper
	meter    *shaper.Stream // nil until there are terms
	listener *Listener
	counters *traffic
	course   *DirectionPolicy
	seed     uint64
	dice     *fault.Dice // made when first needed

	state   state
	credit  int   // bytes paid for and not yet taken
	taken   int64 // from the source, in all
	waiting bool  // for the shaper
	blocked bool  // by the destination
	eaten   bool  // a blackhole has had some of it
	lost    bool  // the next bytes begin with a lost segment

	probed bool // see probeAfter

	window receiveWindow
	// ahead holds what was read before it was paid for: what came with a header
	// or a handshake, or what a policed stream has sent beyond its rate. Left
	// in the socket, that would slow the sender, who might then never overrun.
	ahead spool
	line  spool

	// end is the state to come once the source has ended, and endAt when.
	end   state
	endAt instant

	triggers triggers
	pauseEnd instant // of the pause after a slice, or zero
}

// follow puts new terms in force.
func (d *direction) follow(id shaper.Client, course *DirectionPolicy, waker shaper.Waker) {
	d.triggers = d.triggers.with(course.Faults.Cuts, d.taken)
	if d.course != nil {
		d.hasten(&d.course.Faults, &course.Faults)
	}
	d.course = course
	if d.meter == nil {
		d.meter = d.shaper.OpenStream(id, course.Class, waker)
		return
	}
	d.refund()
	d.meter.Assign(id, course.Class)
}

// hasten keeps what is on its way from taking longer than it would if it came now.
func (d *direction) hasten(before, now *fault.Settings) {
	latest := clock() + now.LongestDelay()
	if now.Hastens(before) {
		d.line.chunks.Hasten(int64(latest))
	}
	d.pauseEnd = min(d.pauseEnd, clock()+now.SlicePause)
	if d.endAt != notSet {
		d.endAt = min(d.endAt, latest+now.CloseDelay)
	}
}

// pump moves bytes until something must be waited for. It reports whether the
// direction is active: it moved some, or they wait for weir itself.
func (d *direction) pump() (active bool) {
	for work := 0; d.state == flowing; {
		if work >= maxStep {
			d.dst.Yield()
			break
		}
		if d.dst.Failure() != sock.NoError {
			d.finish(broken)
			break
		}
		d.blocked = !d.dst.Writable()
		if d.pauseEnd != 0 && d.pauseEnd <= clock() {
			d.pauseEnd = 0
		}
		n, tried := d.deliver()
		if !tried {
			n, tried = d.take()
		}
		if !tried && d.dst.Failure() == sock.NoError {
			d.conclude()
			break
		}
		work, active = work+max(n, leastWrite), active || n > 0
	}
	return active || d.waiting || d.next() != notSet
}

// next returns when a pause, the line or the end is due, unless the destination's
// readiness is what they wait for.
func (d *direction) next() instant {
	switch {
	case d.blocked || d.state != flowing:
		return notSet
	case d.pauseEnd != 0:
		return d.pauseEnd
	case d.line.size > 0:
		return d.line.due()
	default:
		return d.endAt
	}
}

// deliver writes from the line, if anything there is due.
func (d *direction) deliver() (n int, tried bool) {
	if d.held() || d.line.size == 0 || d.line.due() > clock() {
		return 0, false
	}
	first := d.line.first()
	n = d.write(func() int { return d.dst.Write(first[:d.slice(len(first))]) })
	d.line.Discard(n)
	return n, true
}

// held reports whether nothing may be written now.
func (d *direction) held() bool { return d.blocked || d.pauseEnd != 0 }

// slice returns how many of n bytes go in the next write.
func (d *direction) slice(n int) int {
	s := d.course.Faults.Slicing
	if s.SliceSpread > 0 {
		return min(n, d.throw().Slice(s))
	}
	return min(n, cmp.Or(s.Slice, n))
}

// write counts the bytes that move passes to the destination, and returns them.
func (d *direction) write(move func() int) int {
	d.counters.writing.RLock()
	n := move()
	d.counters.delivered(d.course, n)
	d.counters.writing.RUnlock()
	if n > 0 && d.course.Faults.SlicePause > 0 {
		d.pauseEnd = clock() + d.course.Faults.SlicePause
	}
	return n
}

func (d *direction) throw() *fault.Dice {
	if d.dice == nil {
		d.dice = fault.NewDice(d.seed)
	}
	return d.dice
}

// take moves paid bytes out of the source. While they have nowhere to go, the
// direction holds no tokens and no place in the queue.
func (d *direction) take() (n int, tried bool) {
	delayed := d.line.size > 0 || d.course.Faults.Delay > 0 || d.course.Faults.Loss > 0
	stuck := d.held() && (!delayed || d.line.due() < clock()-maxOverdue)
	if stuck || d.end != flowing || d.taken >= d.triggers.firstOffset() {
		d.rest()
		return 0, false
	}
	if !d.pay() {
		return 0, false
	}

	var src sock.Source = d.src
	n = d.credit
	if d.ahead.size > 0 {
		src, n = &d.ahead, min(n, len(d.ahead.first()))
	}
	switch {
	case d.course.Faults.State == fault.Blackhole:
		n = d.eat(src, n)
	case delayed:
		var room bool
		if n, room = d.delay(src, n); !room {
			d.rest() // until the line has moved on
			d.counters.shortOfMemory.Store(true)
			d.listener.reporter.notice(nil)
			return 0, false
		}
	case d.ahead.size > 0:
		n = d.write(func() int { return sock.Copy(d.dst, src, d.slice(n)) })
	default:
		n = d.write(func() int { return d.src.Forward(d.dst, d.slice(n)) })
	}
	d.credit -= n
	d.taken += int64(n)
	if n == 0 {
		d.refund()
	}
	return n, true
}

func (d *direction) eat(src sock.Source, n int) int {
	b := buffer.Get(min(n, buffer.DefaultSize))
	defer b.Put()
	if n = src.Peek(b.Bytes); n > 0 {
		src.Discard(n)
		d.eaten = true
		d.meter.CountImpaired(n, 0)
	}
	return n
}

// delay puts bytes in the line. A lost segment comes a round trip late, and the
// line keeps all that follows behind it.
func (d *direction) delay(src sock.Source, n int) (taken int, room bool) {
	n, lost := d.throw().Piece(&d.course.Faults, d.taken, min(n, buffer.MaxSize))
	due := clock() + d.dice.Delay(&d.course.Faults)
	d.lost = d.lost || lost // which is told once, even if there is no room yet
	if d.lost {
		due += d.course.Faults.Recovery()
	}
	taken, room = d.line.fill(src, n, d.meter.Memory(), due)
	if taken > 0 && d.lost {
		d.lost = false
		d.counters.lostSegments.Add(1)
	}
	return taken, room
}

// pay reports whether there are bytes that have been paid for.
func (d *direction) pay() bool {
	if d.credit > 0 {
		return true
	}
	pending, ended := d.src.Pending()
	ready := int(min(int64(d.ahead.size+pending), d.triggers.firstOffset()-d.taken))
	if ready == 0 {
		if ended && d.src.Failure().Truncated() {
			d.end = broken
		} else if ended {
			d.end = complete
		}
		return false
	}

	d.sizeWindow(pending)
	var err error
	if d.credit, err = d.meter.Claim(ready); err != nil {
		d.finish(overran)
		return false
	}
	if d.waiting = d.credit == 0; d.waiting && !d.meter.Policed() {
		d.src.PauseReadEvents()
		d.window.throttle(d.taken)
	} else if d.waiting && pending > 0 {
		if n, _ := d.ahead.fill(d.src, pending, d.meter.Memory(), 0); n > 0 {
			d.dst.Yield() // to claim more
		}
	}
	return !d.waiting
}

// probeAfter sends one byte out of turn when the opposite direction has had a FIN. A peer that has
// closed looks like one that is only done sending, until it answers data with a reset. Without
// the probe, each closed connection would first use up a whole turn of those that are left.
func (d *direction) probeAfter(opposite *direction) {
	if d.probed || opposite.end != complete {
		return
	}
	if d.probed = true; d.waiting && d.meter.Overdraw(1) {
		d.credit++
		d.pump()
	}
}

// conclude passes on the source's end. It travels like data: an outage holds it
// back, and it is delayed.
func (d *direction) conclude() {
	if d.state != flowing || d.end == flowing {
		return
	}
	if d.endAt == notSet && (d.course.Faults.State == fault.Open || d.course.Faults.AlwaysClose) && !d.triggers.holdTheEnd() {
		d.endAt = clock() + d.course.Faults.Delay
		if d.end == complete {
			d.endAt += d.course.Faults.CloseDelay
		}
	}
	if d.line.size == 0 && !d.held() && d.endAt <= clock() {
		if d.end == complete {
			d.dst.CloseWrite()
		}
		d.finish(d.end)
	}
}

func (d *direction) rest() {
	if d.waiting {
		d.meter.Withdraw()
		d.waiting = false
	}
	d.refund()
	d.src.PauseReadEvents()
}

func (d *direction) refund() {
	if d.credit > 0 {
		d.meter.Refund(d.credit)
		d.credit = 0
	}
}

func (d *direction) finish(s state) {
	d.state, d.waiting = s, false
	if s != complete {
		d.src.PauseReadEvents()
	}
	d.release()
}

// release frees all but the sockets. It may be called more than once.
func (d *direction) release() {
	d.refund()
	if d.meter != nil {
		d.meter.Close()
	}
	d.ahead.Discard(d.ahead.size)
	d.line.Discard(d.line.size)
}
