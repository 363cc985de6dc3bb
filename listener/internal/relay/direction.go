package relay

import (
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/policy"
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

const (
	// maxPump is the most bytes that one direction moves before it yields to other connections,
	// which takes under a millisecond. Each write counts as at least minWriteCost bytes.
	maxPump      = 1 << 20
	minWriteCost = 16 << 10

	// maxOverdue is how far the receiver may fall behind the delay line before weir stops reading
	// from the sender. Stopping at once would turn each short pause into a gap one delay later.
	maxOverdue = 50 * time.Millisecond
)

// A state says whether a direction has ended, and how.
type state uint8

const (
	flowing  state = iota
	complete       // all of the source's data was relayed, and then its FIN
	broken         // the source was reset or cut, or the destination has failed
	overrun        // its queue overflowed, under overflow = "reset"
)

// A direction moves the bytes of one TCP stream from src to dst.
//
// It claims from the shaper as many bytes as src has ready, and reads only those that are granted.
// The rest stay in src's receive buffer, so that TCP's flow control slows the sender.
type direction struct {
	conn     *Conn
	src, dst sock.Stream
	policy   *policy.Direction
	stats    *stats.Direction

	shaped  *shaper.Stream
	granted int // bytes that the shaper has granted, and that have not been read yet
	// readAhead holds bytes that were read before they were granted: those that came with a header
	// or a handshake, and those that a policed stream has sent beyond its rate.
	readAhead fault.DelayLine
	stage     fault.Stage
	window    receiveWindow
	cuts      activeCuts
	offset    int64 // the bytes of the stream that have passed the shaper

	// Once the source has ended, pendingEnd is the state that the direction will take at endAt.
	endAt             time.Duration
	state, pendingEnd state

	throttled bool // a claim is waiting in the shaper
	blocked   bool // dst is not writable
	paused    bool // the pause after a slice is running
	hasGap    bool // a blackhole has discarded some of the stream
	probed    bool // see probeAfterFIN
}

func (d *direction) init(c *Conn, counters *stats.Direction, p *policy.Direction, seed uint64) {
	d.conn, d.stats, d.policy, d.endAt = c, counters, p, fault.Never
	d.shaped = counters.Shaper.OpenStream(c.Client, p.Class, c)
	d.stage = fault.NewStage(&p.Faults, seed, c.env.Clock, d.shaped.Memory())
	d.cuts = d.cuts.updated(p.Faults.Cuts, 0, c.env.Clock)
}

func (d *direction) now() time.Duration { return d.conn.env.Clock() }

// setPolicy applies a new policy, also to the data and the FIN that are already on their way.
func (d *direction) setPolicy(p *policy.Direction) {
	d.policy = p
	d.cuts = d.cuts.updated(p.Faults.Cuts, d.offset, d.conn.env.Clock)
	d.stage.Set(&p.Faults)
	if d.endAt != fault.Never {
		d.endAt = min(d.endAt, d.now()+p.Faults.LongestDelay()+p.Faults.CloseDelay)
	}
	d.refund()
	d.shaped.Assign(d.conn.Client, p.Class)
}

// pump moves bytes until it would have to wait. It reports whether the direction is active, which
// means that it has moved bytes, or has bytes that wait for the shaper or the delay line.
func (d *direction) pump() (active bool) {
	for work := 0; d.state == flowing; {
		if work >= maxPump {
			d.dst.Yield()
			break
		}
		if d.dst.Failure() != sock.NoError {
			d.finish(broken)
			break
		}
		d.blocked, d.paused = !d.dst.Writable(), d.stage.Paused()
		n, tried := d.writeDelayed()
		if !tried {
			n, tried = d.readGranted()
		}
		if !tried && d.dst.Failure() == sock.NoError {
			d.relayEnd()
			break
		}
		work += max(n, minWriteCost)
		active = active || n > 0
	}
	return active || d.throttled || d.nextDue() != fault.Never
}

// nextDue returns when the impairment stage or a delayed FIN next needs a pump. It returns
// fault.Never while dst is blocked, since dst wakes the connection when that is over.
func (d *direction) nextDue() time.Duration {
	if d.blocked || d.state != flowing {
		return fault.Never
	}
	if due := d.stage.Due(); due != fault.Never {
		return due
	}
	return d.endAt
}

func (d *direction) canWrite() bool { return !d.blocked && !d.paused }

// writeDelayed makes one write from the delay line. It reports false if nothing there can go now.
func (d *direction) writeDelayed() (n int, tried bool) {
	line := &d.stage.Line
	if !d.canWrite() || line.Bytes() == 0 || line.Due() > d.now() {
		return 0, false
	}
	chunk := line.First()
	n = d.write(len(chunk), func(size int) int { return d.dst.Write(chunk[:size]) })
	line.Discard(n)
	return n, true
}

// write calls move to pass at most limit bytes to dst, and counts those that it has passed.
func (d *direction) write(limit int, move func(size int) int) int {
	n, _ := d.stats.Write(d.policy.Counters, func() (int, int) { return move(d.stage.WriteSize(limit)), 0 })
	if n > 0 {
		d.stage.Wrote()
	}
	return n
}

// readGranted makes one read of granted bytes, and passes them to the impairment stage or straight
// to dst. It reports false if there are none, or if they would have nowhere to go.
func (d *direction) readGranted() (n int, tried bool) {
	receiverBehind := !d.canWrite() && (!d.stage.DelaysStream() || d.stage.Line.Due() < d.now()-maxOverdue)
	if receiverBehind || d.pendingEnd != flowing || d.offset >= d.cuts.firstOffset() {
		d.stopReading()
		return 0, false
	}
	if d.granted == 0 && !d.claim() {
		return 0, false
	}

	var src sock.Source = d.src
	n = d.granted
	if d.readAhead.Bytes() > 0 {
		src, n = &d.readAhead, min(n, len(d.readAhead.First()))
	}
	switch {
	case !d.stage.PassesStream():
		if n, tried = d.impair(src, n); !tried {
			d.stopReading()
			return 0, false
		}
	case d.readAhead.Bytes() > 0:
		n = d.write(n, func(size int) int { return sock.Copy(d.dst, src, size) })
	default:
		n = d.write(n, func(size int) int { return d.src.Forward(d.dst, size) })
	}
	d.granted -= n
	d.offset += int64(n)
	if n == 0 {
		d.refund()
	}
	return n, true
}

// impair passes up to n bytes to the impairment stage. It reports false if the stage is out of memory.
func (d *direction) impair(src sock.Source, n int) (taken int, ok bool) {
	taken, outcome := d.stage.AddBytes(src, d.offset, n)
	switch outcome {
	case fault.Delayed:
	case fault.Retransmitted:
		d.stats.Count(func(t *stats.Traffic) { t.LostSegments++ })
	case fault.Discarded:
		d.hasGap = d.hasGap || taken > 0
		d.shaped.CountImpaired(taken, 0)
	case fault.NoMemory:
		d.conn.env.Stats.ShortOfMemory()
	}
	return taken, outcome != fault.NoMemory
}

// claim asks the shaper for the bytes that are ready, and reports whether any were granted.
// If none is ready because the source has ended, it notes how.
func (d *direction) claim() bool {
	pending, ended := d.src.Pending()
	ready := int(min(int64(d.readAhead.Bytes()+pending), d.cuts.firstOffset()-d.offset))
	if ready == 0 {
		if ended && d.src.Failure().Truncated() {
			d.pendingEnd = broken
		} else if ended {
			d.pendingEnd = complete
		}
		return false
	}

	d.resizeWindow(pending)
	var err error
	if d.granted, err = d.shaped.Claim(ready); err != nil {
		d.finish(overrun)
		return false
	}
	switch d.throttled = d.granted == 0; {
	case !d.throttled:
	case !d.shaped.Policed():
		d.src.PauseReadEvents() // The shaper wakes the connection, so more arrivals need not.
		d.startLimitingWindow()
	case pending > 0:
		// A policer must see the sender's real rate, which flow control would hide. So weir reads on.
		if n, _ := d.readAhead.Fill(d.src, pending, d.shaped.Memory(), 0); n > 0 {
			d.dst.Yield()
		}
	}
	return !d.throttled
}

// probeAfterFIN sends one byte ahead of the queue, once the opposite direction has received a FIN.
//
// A peer that has closed looks like one that has only half-closed, until it answers data with a reset.
// Without the probe, each closed connection would use up a whole quantum before weir noticed.
func (d *direction) probeAfterFIN(opposite *direction) {
	if d.probed || opposite.pendingEnd != complete {
		return
	}
	d.probed = true
	if d.throttled && d.shaped.Overdraw(1) {
		d.granted++
		d.pump()
	}
}

// relayEnd passes on the source's FIN or reset. Either travels like data: it is delayed,
// an outage holds it back, and it cannot overtake the bytes before it.
func (d *direction) relayEnd() {
	if d.state != flowing || d.pendingEnd == flowing {
		return
	}
	faults := &d.policy.Faults
	if d.endAt == fault.Never && (faults.State == fault.Open || d.conn.style.finPassesOutage) && !d.cuts.holdFIN() {
		d.endAt = d.now() + faults.Delay
		if d.pendingEnd == complete {
			d.endAt += faults.CloseDelay
		}
	}
	if d.stage.Len() == 0 && d.canWrite() && d.endAt <= d.now() {
		if d.pendingEnd == complete {
			d.dst.CloseWrite()
		}
		d.finish(d.pendingEnd)
	}
}

// stopReading gives up the direction's tokens and its place in the shaper's queue, so
// that a connection whose receiver is stuck costs the others nothing.
func (d *direction) stopReading() {
	if d.throttled {
		d.shaped.Withdraw()
		d.throttled = false
	}
	d.refund()
	d.src.PauseReadEvents()
}

func (d *direction) refund() {
	if d.granted > 0 {
		d.shaped.Refund(d.granted)
		d.granted = 0
	}
}

func (d *direction) finish(s state) {
	d.state, d.throttled = s, false
	if s != complete {
		d.src.PauseReadEvents()
	}
	d.release()
}

// release frees all that the direction holds, except its sockets. It may be called more than once.
func (d *direction) release() {
	d.refund()
	d.shaped.Close()
	d.readAhead.Clear()
	d.stage.Clear()
}
