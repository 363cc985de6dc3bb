package listener

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
)

// patience is how long a listener waits for a connection that has partly begun or ended.
type patience struct {
	// halfClosed: without progress, after one side's FIN.
	halfClosed time.Duration
	// peerGone: without progress, for the other side to take what was sent
	// before a reset.
	peerGone time.Duration
	// clientAborted: without delivering a byte of what a client sent before its
	// reset. Unlike for the others, waiting for tokens is no progress.
	clientAborted time.Duration
	header        time.Duration
}

var defaultPatience = patience{halfClosed: time.Hour, peerGone: time.Minute, clientAborted: 20 * time.Second, header: headerTime}

// A watch holds a relay's times.
type watch struct {
	progress  instant // when it last moved bytes, or they waited for weir
	aborted   instant // when the client's reset was noticed, or its data last moved after that
	delivered int64   // of the client's bytes, by then
	unsent    int     // what the kernel still had to send, when last asked
}

// review returns why a relay that has not finished should end now, or else when
// that may have changed.
func (r *relay) review(now instant, active bool) (why ending, again instant) {
	w := &r.watch
	if active {
		w.progress = now
	}
	client, upstream := r.up.src, r.down.src
	limit, why := r.idleLimit()
	if limit == 0 {
		return "", notSet
	}

	over := r.up.state != flowing && r.down.state != flowing
	look := limit / 8 // how late the limit may be noticed
	if over || now-w.progress >= look {
		// A reset discards what the kernel has not sent, and a reader who is
		// slowly taking that is not idle.
		unsent := unsentTo(client) + unsentTo(upstream)
		if over && unsent == 0 {
			return why, notSet
		}
		if unsent != w.unsent {
			w.unsent, w.progress, w.aborted = unsent, now, notSet
		}
		if unsent == 0 {
			look = limit
		}
	}
	wait := min(look, limit-(now-w.progress))
	if client.Failure().Truncated() && !r.alwaysCloses() {
		if delivered := r.up.taken - int64(r.up.line.size); delivered != w.delivered {
			w.delivered, w.aborted = delivered, now
		}
		w.aborted = min(w.aborted, now)
		wait = min(wait, r.listener.patience.clientAborted+2*r.up.course.Faults.RoundTrip-(now-w.aborted))
	}
	if wait <= 0 {
		if why == cutByClose { // what was to arrive has not
			why = cutByReset
		}
		return why, notSet
	}
	if over { // no event says that all is acknowledged
		wait = min(wait, max(5*time.Millisecond, (now-w.progress)/4), 250*time.Millisecond)
	}
	return "", now + wait
}

// idleLimit returns how long the relay may go without progress, or zero.
func (r *relay) idleLimit() (time.Duration, ending) {
	idle, patience := r.listener.config().IdleTimeout, &r.listener.patience
	if idle == Never {
		idle = 0
	}
	switch {
	case r.up.src.Failure() == sock.TimedOut || r.down.src.Failure() == sock.TimedOut:
		return min(cmp.Or(idle, patience.peerGone), patience.peerGone), cmp.Or(r.cut, peerVanished)
	case r.cut != "" || r.up.state == broken || r.down.state == broken || r.up.src.Failure() != sock.NoError || r.down.src.Failure() != sock.NoError:
		return min(cmp.Or(idle, patience.peerGone), patience.peerGone), cmp.Or(r.cut, peerLeft)
	case r.router.AwaitsClient():
		return min(cmp.Or(idle, forward.RequestTimeout), forward.RequestTimeout), timedOut
	case r.up.end != flowing || r.down.end != flowing:
		return cmp.Or(idle, patience.halfClosed), timedOut
	default:
		return idle, timedOut
	}
}

func unsentTo(s sock.Stream) int {
	if s.Failure() != sock.NoError {
		return 0
	}
	return s.Unacked()
}
