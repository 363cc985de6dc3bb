package relay

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/listener/internal/policy"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// This file decides whether a TCP connection ends with a FIN or with a reset.

// An ending is the reason why a connection was closed.
type ending uint8

const (
	notEnded ending = iota
	finished
	cutWithFIN
	cutWithReset
	outage
	peerReset
	peerVanished
	idleTimeout
	queueOverflow
	listenerClosed
	dialFailed
)

func (e ending) String() string {
	return [...]string{
		finished: "finished", cutWithFIN: "cut with a close", cutWithReset: "cut with a reset", outage: "outage",
		peerReset: "reset by a peer", peerVanished: "a peer stopped answering", idleTimeout: "idle too long",
		queueOverflow: "overran its queue", listenerClosed: "proxy stopped", dialFailed: "upstream unreachable",
	}[e]
}

// A closeStyle is a set of rules for ending connections. There are two: weir's own, and
// Toxiproxy's, on which test suites that were written for it rely.
type closeStyle struct {
	// withFIN lists the endings that the peers see as a clean close. All others are resets.
	withFIN []ending
	// finPassesOutage relays a FIN even during a stall or a blackhole.
	finPassesOutage bool
	// limitsAbortedUpload applies [Timeouts.AbortedUpload] after a client's reset.
	limitsAbortedUpload bool
	// cutCleanly begins to end a connection for a cut of direction d that asks for a FIN. It
	// reports false if the connection must be reset instead.
	cutCleanly func(d, opposite *direction, now time.Duration) bool
}

// In strictStyle, a stream that has lost bytes never ends with a FIN.
var strictStyle = closeStyle{
	withFIN:             []ending{finished, cutWithFIN},
	limitsAbortedUpload: true,
	cutCleanly: func(d, opposite *direction, now time.Duration) bool {
		if !d.intact() || !opposite.intact() {
			return false
		}
		d.cutOff(complete, now)
		opposite.cutOff(complete, now)
		return true
	},
}

// In toxiproxyStyle, a connection is reset only by a peer, a timeout, or a cut that asks for that.
var toxiproxyStyle = closeStyle{
	withFIN:         []ending{finished, cutWithFIN, outage, listenerClosed, dialFailed},
	finPassesOutage: true,
	cutCleanly: func(d, opposite *direction, now time.Duration) bool {
		d.cutOff(complete, now)
		opposite.flushAndClose(now)
		return true
	},
}

func styleOf(p *policy.Resolved) *closeStyle {
	if p.Up.Faults.CloseWithFIN || p.Down.Faults.CloseWithFIN {
		return &toxiproxyStyle
	}
	return &strictStyle
}

func (s *closeStyle) sendsFIN(why ending) bool { return slices.Contains(s.withFIN, why) }

// FailsWithFIN reports whether a client whose upstream cannot be reached gets a FIN, and not a reset.
func (a *Admitted) FailsWithFIN() bool { return styleOf(a.Policy).sendsFIN(dialFailed) }

// close frees the slot and both sockets.
func (c *Conn) close(why ending) {
	c.closed = true
	c.Slot.Release(func() {
		for _, d := range [...]*direction{&c.up, &c.down} {
			d.release()
			d.src.Close(c.style.sendsFIN(why))
		}
		c.env.debug("connection closed", c.Source, why)
	})
}

// fireCut begins to end the connection if one of d's cuts is due, and reports whether one was.
// The bytes that d has already written still arrive.
func (c *Conn) fireCut(d, opposite *direction, now time.Duration) bool {
	cut := d.dueCut(now)
	if cut == nil {
		return false
	}
	if c.cut != notEnded { // The opposite direction was cut before, and d has now been flushed.
		d.cutOff(complete, now)
		return true
	}
	c.env.countCut()
	if cut.Cleanly && c.style.cutCleanly(d, opposite, now) {
		c.cut = cutWithFIN
		return true
	}
	c.cut = cutWithReset
	d.cutOff(broken, now)
	opposite.cutOff(broken, now)
	if opposite.state == flowing {
		opposite.finish(broken)
	}
	return true
}

// cutOff discards what the direction holds, and schedules its end.
func (d *direction) cutOff(end state, now time.Duration) {
	d.release()
	d.pendingEnd, d.endAt, d.cuts = end, now, nil
	if end == complete {
		d.endAt += d.policy.Faults.CloseDelay
	}
}

// flushAndClose lets the direction deliver its delay line, and up to one buffer of what
// its source has received, and then close.
func (d *direction) flushAndClose(now time.Duration) {
	if d.state != flowing || d.policy.Faults.State != fault.Open {
		d.cutOff(complete, now)
		return
	}
	pending, _ := d.src.Pending()
	rest := min(int64(d.readAhead.Bytes()+pending), buffer.DefaultSize, d.cuts.firstOffset()-d.offset)
	d.cuts = activeCuts{{Cut: fault.Cut{After: shaper.Bytes(rest)}, startOffset: d.offset}}
}

// intact reports whether no byte is missing from the direction's stream.
func (d *direction) intact() bool { return !d.hasGap && !d.src.Failure().Truncated() }

// cannotResume reports whether the connection must end instead of going on under next: either a
// blackhole that has left a gap in the stream is over, or a cut that fires on removal has been removed.
func (d *direction) cannotResume(next *policy.Direction) bool {
	return d.hasGap && next.Faults.State < fault.Blackhole || d.cuts.removalFires(next.Faults.Cuts)
}
