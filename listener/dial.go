package listener

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
	"github.com/weir/weir/listener/internal/identify"
	"github.com/weir/weir/listener/internal/relay"
	"github.com/weir/weir/listener/internal/upstream"
)

const (
	// A pending connection is first checked for a reset after resetGrace. So if a client sends
	// and resets at once, its data still reaches an upstream that answers within that time.
	resetGrace        = time.Second
	resetPollInterval = 250 * time.Millisecond
)

var errOutage = errors.New("an outage began")

// A pendingConn is a TCP connection that has been admitted, and has no relay yet. In this order,
// it may wait for its confirmation, the Admitter's delay, the connect delay, the handshake of a
// forward proxy, and the upstream.
//
// A forward proxy's handshake comes after admission, so that weir reads nothing from a client that
// it denies, and a client that sends nothing still counts against its own connection limit.
type pendingConn struct {
	listener *Listener
	conn     sock.Conn // the client's; nil once something else has closed it
	identity identify.Info
	*admission

	dial             *upstream.Dial // nil until the dial has begun, and for a forward proxy
	slowUp, slowDown bool           // see relay.Sockets
	// sentError says that a forward proxy has told the client why it failed. That needs a clean close to arrive.
	sentError bool

	// These are set only if the connection has to wait.
	cancel        context.CancelCauseFunc
	policyChanged chan struct{}
}

// start has the connection dialed and relayed. It does not block, and it needs no goroutine if the
// upstream answers within the call to connect(2), as one on this host usually does.
func (p *pendingConn) start() {
	if p.wait+p.Policy.ConnectDelay() == 0 && p.confirmer == nil && !p.settings.forwards {
		p.beginDial()
		if p.dial.Connected() {
			p.finish(p.dial.Wait(p.listener.env.Closed))
			return
		}
	}
	go p.run()
}

// run does all the waiting, and then starts the relay.
func (p *pendingConn) run() {
	if !p.listener.confirm(p.admission) {
		p.Slot.Release(func() { p.conn.Close(false) })
		return
	}
	ctx, cancel := context.WithCancelCause(p.listener.env.Closed)
	defer cancel(nil)
	p.cancel, p.policyChanged = cancel, make(chan struct{}, 1)
	p.Slot.Attach(p) // If the listener is closed already, ctx says so.
	p.Refresh()      // The policy may have changed before p was attached.

	reach := p.reachUpstream
	if p.settings.forwards {
		reach = p.reachDestination
	}
	conn, err := reach(ctx)
	if err != nil && ctx.Err() != nil {
		err, p.sentError = context.Cause(ctx), false
	}
	p.finish(conn, err)
}

// reachUpstream returns a connection to one of the configured upstreams.
func (p *pendingConn) reachUpstream(ctx context.Context) (sock.Conn, error) {
	stopWatching := p.watchForReset()
	defer stopWatching()
	if p.dial == nil {
		if err := p.delay(ctx); err != nil {
			return nil, err
		}
		p.beginDial()
	}
	return p.dial.Wait(ctx)
}

// reachDestination returns a connection to the destination that a forward proxy's client asks for.
// It returns a nil connection for plain HTTP, where each request has its own destination.
func (p *pendingConn) reachDestination(ctx context.Context) (destination sock.Conn, err error) {
	client, err := p.conn.Net()
	if err != nil {
		p.conn = nil
		return nil, err
	}
	p.conn = sock.Adopt(client)
	stopWatching := p.watchForReset()
	defer stopWatching()
	if err := p.delay(ctx); err != nil {
		return nil, err
	}
	destination, p.identity.Early, err = forward.Handshake(ctx, client, p.identity.Early, p.forwardDial())
	p.sentError = err != nil
	return destination, err
}

func (p *pendingConn) beginDial() {
	dialer := p.listener.dialer(&p.Admitted, p.listener.env.CheckLoop)
	p.dial, p.slowDown = p.settings.relay.Upstreams.Dial(dialer, p.Slot.Key), dialer.Sizing.Active()
}

func (l *Listener) dialer(a *relay.Admitted, check func(from netip.Addr, to netip.AddrPort) error) upstream.Dialer {
	return upstream.Dialer{
		Network: l.env.Network,
		Timeout: l.env.Config().ConnectTimeout,
		Sizing:  relay.SocketSizing(l.env.Stats.Down.Shaper, a.Client, a.Policy.Down.Class),
		Check:   check,
	}
}

// delay waits for the Admitter's delay plus the connect delay, which may change meanwhile.
func (p *pendingConn) delay(ctx context.Context) error {
	start := clock() + p.wait
	for {
		left := start + p.Policy.ConnectDelay() - clock()
		if left <= 0 {
			return ctx.Err()
		}
		select {
		case <-time.After(left):
		case <-p.policyChanged:
			if client, resolved := p.listener.env.Config().Policy.Resolve(p.Info); resolved != nil {
				p.Client, p.Policy = client, resolved
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// watchForReset cancels the wait if the client resets its connection, which frees its slot.
// stop must be called before the client's connection is closed or passed to the relay.
func (p *pendingConn) watchForReset() (stop func()) {
	stopping := make(chan struct{})
	go func() {
		for wait := resetGrace; ; wait = resetPollInterval {
			select {
			case <-stopping:
				return
			case <-time.After(wait):
				if p.conn.Failed() {
					p.cancel(forward.ErrClientLeft)
				}
			}
		}
	}()
	return func() { stopping <- struct{}{} }
}

// Refresh ends the wait if an outage has begun, and otherwise has the connect delay read again.
func (p *pendingConn) Refresh() {
	if _, resolved := p.listener.env.Config().Policy.Resolve(p.Info); resolved.MustEnd() {
		p.cancel(errOutage)
	}
	select {
	case p.policyChanged <- struct{}{}:
	default:
	}
}

// Abort ends the wait.
func (p *pendingConn) Abort() { p.cancel(nil) }

// finish starts the relay if err is nil. Otherwise it counts the failure before it closes
// the client's connection, so that a client that sees the end finds it counted.
func (p *pendingConn) finish(upstreamConn sock.Conn, err error) {
	if err == nil {
		if err = relay.StartConn(&p.listener.env, p.Admitted, p.sockets(upstreamConn)); err == nil {
			return
		}
		p.conn = nil
	}
	p.listener.countFailure(err)
	p.Slot.Release(func() {
		if p.conn != nil {
			p.conn.Close(p.sentError || !p.settings.forwards && p.FailsWithFIN())
		}
	})
}

func (p *pendingConn) sockets(upstreamConn sock.Conn) relay.Sockets {
	l, s := p.listener, relay.Sockets{Client: p.conn, Upstream: upstreamConn, SlowUp: p.slowUp, SlowDown: p.slowDown, Early: p.identity.Early}
	if upstreamConn == nil {
		s.Router = forward.RouterOptions{
			Network: l.env.Network, Dial: p.forwardDial(), Background: l.env.Tasks.Go,
			Failed: l.countFailure, ResetOnFailure: p.settings.ResetFailedRequests,
		}
	} else if version := p.settings.SendProxyProtocol; version > 0 && !p.settings.forwards {
		s.Header = p.identity.Header(version, p.conn)
	}
	return s
}

// countFailure counts a connection or a plain HTTP request that has reached no upstream.
func (l *Listener) countFailure(err error) {
	switch recorder := l.env.Stats; {
	case errors.Is(err, errOutage):
		recorder.Count(func(s *Stats) { s.Cut++ })
	case errors.Is(err, forward.ErrClientLeft):
		recorder.Count(func(s *Stats) { s.Silent++ })
	case l.env.Closed.Err() != nil: // Closing the listener has cancelled the dial.
	case errors.Is(err, forward.ErrBadRequest):
		recorder.Refuse(BadRequest, err)
	case errors.Is(err, forward.ErrForbidden):
		recorder.Refuse(Forbidden, err)
	default:
		recorder.Fail(err)
	}
}
