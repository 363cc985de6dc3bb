package listener

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
	"github.com/weir/weir/listener/internal/upstream"
)

const (
	// A pending connection is first checked for a reset after resetGrace, so that what
	// a hasty client sent before it still reaches an upstream that answers soon.
	resetGrace = time.Second
	resetPoll  = 250 * time.Millisecond
)

var errOutage = errors.New("an outage began")

// A pendingConn is a TCP connection that has been admitted and has no relay yet. It may wait
// for its admission delay, its connect delay, a forward handshake and the upstream, in that order.
type pendingConn struct {
	listener *Listener
	client   sock.Conn
	origin   origin
	guest

	slow bool           // the upstream was offered a small window
	dial *upstream.Dial // nil before it has begun, and for a forward proxy
	// answered says that the client has had the error response of a forward proxy.
	answered bool

	// These are set while it waits.
	cancel  context.CancelCauseFunc
	changed chan struct{} // the policy has
}

func (p *pendingConn) beginDial() {
	dialer := p.listener.dialer(&p.guest, p.listener.port.checkLoop)
	p.dial, p.slow = p.config.upstreams.Dial(dialer, p.seat.tenant.id), dialer.Throttle > 0
}

// connect waits for all that comes before the relay, and starts that.
func (p *pendingConn) connect() {
	l := p.listener
	if !l.confirm(&p.guest) {
		p.client.Close(false)
		l.vacate(p.seat)
		return
	}
	ctx, cancel := context.WithCancelCause(l.closed)
	defer cancel(nil)
	p.cancel, p.changed = cancel, make(chan struct{}, 1)
	l.setPending(p, true)
	p.refresh() // the policy may have changed before p was listed

	conn, err := p.reachUpstream(ctx)
	l.setPending(p, false)
	if err != nil && ctx.Err() != nil {
		err, p.answered = context.Cause(ctx), false
	}
	p.finish(conn, err)
}

// reachUpstream returns a nil connection for a plain HTTP client of a forward proxy.
func (p *pendingConn) reachUpstream(ctx context.Context) (conn sock.Conn, err error) {
	if !p.config.forwards() {
		defer p.watchForReset()()
		if p.dial == nil {
			if err := p.delay(ctx); err != nil {
				return nil, err
			}
			p.beginDial()
		}
		return p.dial.Wait(ctx)
	}

	client, err := p.client.Net()
	if err != nil {
		p.client = nil
		return nil, err
	}
	p.client = sock.Adopt(client)
	defer p.watchForReset()()
	if err := p.delay(ctx); err != nil {
		return nil, err
	}
	conn, p.origin.early, err = forward.Handshake(ctx, client, p.origin.early, p.forwardDial())
	p.answered = err != nil
	return conn, err
}

// delay waits for the admission delay, and for the connect delay that is in force.
func (p *pendingConn) delay(ctx context.Context) error {
	for admitted := clock() + p.wait; ; {
		left := admitted + p.terms.connectDelay() - clock()
		if left <= 0 {
			return ctx.Err()
		}
		select {
		case <-time.After(left):
		case <-p.changed:
			if id, terms := p.listener.config().Policy.Resolve(p.ConnInfo); terms != nil {
				p.id, p.terms = id, terms
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// watchForReset ends the wait of a client that resets its connection, which would otherwise
// keep its slot. The function that it returns stops that, and must be called before the
// client is closed or handed on.
func (p *pendingConn) watchForReset() (stop func()) {
	var (
		mu    sync.Mutex
		timer *time.Timer // nil once it is stopped
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(resetGrace, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil && p.client.Failed() {
			p.cancel(forward.ErrSilent)
		} else if timer != nil {
			timer.Reset(resetPoll)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// refresh follows the policy's present terms.
func (p *pendingConn) refresh() {
	if _, terms := p.listener.config().Policy.Resolve(p.ConnInfo); terms.resets() {
		p.cancel(errOutage)
	}
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// finish starts the relay. After an error it counts the connection, and only then closes it,
// so that a client who sees the end finds it counted.
func (p *pendingConn) finish(conn sock.Conn, err error) {
	l := p.listener
	if err == nil {
		if err = l.startRelay(p, conn); err == nil {
			return
		}
		p.client = nil
	}
	l.countFailure(err)
	l.active.Add(1) // Close must wait for the socket too
	defer l.active.Done()
	l.vacate(p.seat)
	if p.client != nil {
		p.client.Close(p.answered || !p.config.forwards() && p.terms.alwaysCloses())
	}
}

func (l *Listener) setPending(p *pendingConn, pending bool) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	if pending {
		l.pending[p] = struct{}{}
	} else {
		delete(l.pending, p)
	}
}

// countFailure counts a connection, a flow or a plain HTTP request that reached no upstream.
func (l *Listener) countFailure(err error) {
	switch {
	case errors.Is(err, errOutage):
		l.counters.cut.Add(1)
	case errors.Is(err, forward.ErrSilent):
		l.counters.silent.Add(1)
	case l.closed.Err() != nil:
	case errors.Is(err, forward.ErrBadRequest):
		l.refuseFor(BadRequest, err)
	case errors.Is(err, forward.ErrForbidden):
		l.refuseFor(Forbidden, err)
	default:
		l.counters.failed.Add(1)
		l.reporter.notice(err)
	}
}
