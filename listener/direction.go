package listener

import (
	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// maxStep is the most that a direction moves before others have a turn. It
// takes a fraction of a millisecond.
const maxStep = 1 << 20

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
// slows the sender.
type direction struct {
	src, dst sock.Stream
	meter    *shaper.Stream
	counters *traffic
	memory   buffer.Budget

	state   state
	credit  int  // bytes paid for and not yet moved
	waiting bool // for the shaper
	ahead   readAhead
}

// pump moves bytes until something must be waited for. It reports whether the
// direction is active: it moved some, or waits in weir's own queue.
func (d *direction) pump() (active bool) {
	moved := 0
	for d.state == flowing && d.mayWrite() && d.pay() {
		if moved >= maxStep {
			d.dst.Yield()
			break
		}
		var n int
		if d.ahead.size > 0 {
			n = sock.Copy(d.dst, &d.ahead, min(d.credit, d.ahead.size))
		} else {
			n = d.src.Forward(d.dst, d.credit)
		}
		d.counters.bytes.Add(int64(n))
		d.credit -= n
		moved += n
		if n == 0 {
			d.refund()
		}
	}
	return moved > 0 || d.waiting
}

// mayWrite reports whether the destination can take bytes. While it cannot, the
// direction holds no tokens and no place in the queue.
func (d *direction) mayWrite() bool {
	if d.dst.Fault() == sock.Sound && d.dst.Writable() {
		return true
	}
	d.refund()
	d.src.Mute()
	if d.dst.Fault() != sock.Sound {
		d.end(broken)
	}
	return false
}

// pay reports whether there are bytes that have been paid for.
func (d *direction) pay() bool {
	if d.credit > 0 {
		return true
	}
	ready, ended := d.ready()
	if ready == 0 {
		switch {
		case ended && d.src.Fault() == sock.Aborted:
			d.end(broken)
		case ended:
			d.dst.CloseWrite()
			d.end(complete)
		}
		return false
	}

	var err error
	if d.credit, err = d.meter.Claim(ready); err != nil {
		d.end(overran)
		return false
	}
	if d.waiting = d.credit == 0; d.waiting && !d.meter.Policed() {
		d.src.Mute()
	} else if d.waiting && d.ahead.fill(d.src, d.memory) {
		d.dst.Yield() // to claim more
	}
	return !d.waiting
}

// ready returns the bytes that the sender has sent and the direction not moved.
func (d *direction) ready() (n int, ended bool) {
	n, ended = d.src.Pending()
	return d.ahead.size + n, ended
}

func (d *direction) refund() {
	if d.credit > 0 {
		d.meter.Refund(d.credit)
		d.credit = 0
	}
}

func (d *direction) end(s state) {
	d.state, d.waiting = s, false
	d.release()
}

// release frees all but the sockets. It may be called more than once.
func (d *direction) release() {
	d.refund()
	d.meter.Close()
	d.ahead.Discard(d.ahead.size)
}
