package relay

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
	"github.com/weir/weir/shaper/fault"
)

// Timeouts bound how long a TCP connection that has partly ended may go without progress.
// Waiting for the shaper or for the delay line counts as progress, except for AbortedUpload.
type Timeouts struct {
	// HalfClosed applies after one side has sent its FIN, unless an idle timeout is set.
	HalfClosed time.Duration
	// PeerGone applies after a reset or a cut, while the other side takes what was sent before it.
	PeerGone time.Duration
	// AbortedUpload applies after a client's reset, while the bytes that weir had acknowledged
	// go to the upstream. Without it, a cancelled upload under a tiny rate would keep its slot for hours.
	AbortedUpload time.Duration
}

// DefaultTimeouts are those of every listener.
var DefaultTimeouts = Timeouts{HalfClosed: time.Hour, PeerGone: time.Minute, AbortedUpload: 20 * time.Second}

// progress records when a connection last moved.
type progress struct {
	last    time.Duration // when it last moved bytes, or had bytes waiting for weir itself
	unacked int           // the bytes that its peers had not acknowledged, at the last check

	// abortedUploadSince is when the client's reset was noticed, or when its bytes last moved since then.
	abortedUploadSince time.Duration
	uploaded           int64 // the client's bytes that had been delivered by that time
}

// checkTimeouts returns the reason to close an unfinished connection now, or else the time to check again.
func (c *Conn) checkTimeouts(now time.Duration, active bool) (why ending, next time.Duration) {
	p := &c.progress
	if active {
		p.last = now
	}
	timeout, why := c.timeout()
	if timeout == 0 {
		return notEnded, fault.Never
	}

	// No event announces an acknowledgement, so the kernel's send queues are polled. A peer that
	// is slowly reading from them is not idle, and a reset would discard what they hold.
	bothEnded := c.up.state != flowing && c.down.state != flowing
	pollInterval := timeout / 8
	if bothEnded || now-p.last >= pollInterval {
		unacked := unackedBy(c.up.src) + unackedBy(c.down.src)
		if bothEnded && unacked == 0 {
			return why, fault.Never
		}
		if unacked != p.unacked {
			p.unacked, p.last, p.abortedUploadSince = unacked, now, fault.Never
		}
		if unacked == 0 {
			pollInterval = timeout
		}
	}
	wait := min(pollInterval, timeout-(now-p.last), c.abortedUploadTimeLeft(now))
	switch {
	case wait <= 0 && why == cutWithFIN: // Data before the cut has not arrived, so a FIN would mislead.
		return cutWithReset, fault.Never
	case wait <= 0:
		return why, fault.Never
	case bothEnded: // Only acknowledgements are awaited, so poll soon and then back off.
		wait = min(wait, max(5*time.Millisecond, (now-p.last)/4), 250*time.Millisecond)
	}
	return notEnded, now + wait
}

// timeout returns how long the connection may go without progress, or zero for no limit,
// and the reason that it would be closed for.
func (c *Conn) timeout() (time.Duration, ending) {
	idle, timeouts := c.env.Config().IdleTimeout, &c.env.Timeouts
	atMost := func(limit time.Duration) time.Duration { return min(cmp.Or(idle, limit), limit) }
	switch failure := max(c.up.src.Failure(), c.down.src.Failure()); {
	case failure == sock.TimedOut:
		return atMost(timeouts.PeerGone), cmp.Or(c.cut, peerVanished)
	case failure != sock.NoError || c.cut != notEnded || c.up.state == broken || c.down.state == broken:
		return atMost(timeouts.PeerGone), cmp.Or(c.cut, peerReset)
	case c.router.AwaitsClient():
		return atMost(forward.RequestTimeout), idleTimeout
	case c.up.pendingEnd != flowing || c.down.pendingEnd != flowing:
		return cmp.Or(idle, timeouts.HalfClosed), idleTimeout
	default:
		return idle, idleTimeout
	}
}

// abortedUploadTimeLeft returns what is left of [Timeouts.AbortedUpload], or fault.Never if that does not apply.
func (c *Conn) abortedUploadTimeLeft(now time.Duration) time.Duration {
	if !c.style.limitsAbortedUpload || !c.up.src.Failure().Truncated() {
		return fault.Never
	}
	p := &c.progress
	if uploaded := c.up.offset - int64(c.up.stage.Line.Bytes()); uploaded != p.uploaded || p.abortedUploadSince == fault.Never {
		p.uploaded, p.abortedUploadSince = uploaded, now
	}
	return c.env.Timeouts.AbortedUpload + 2*c.up.policy.Faults.RoundTrip - (now - p.abortedUploadSince)
}

func unackedBy(peer sock.Stream) int {
	if peer.Failure() != sock.NoError {
		return 0
	}
	return peer.Unacked()
}
