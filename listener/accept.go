package listener

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/weir/weir/internal/forward"
	"github.com/weir/weir/internal/sock"
)

// greeter takes what comes to a listener's TCP port.
type greeter struct{ *Listener }

func (l greeter) Failed(err error) { l.reporter.notice(err) }

// Accept decides on a new connection, or has its header read first.
func (l greeter) Accept(client sock.Conn) {
	if !l.config().trusted.Contains(client.Remote().Addr()) {
		l.welcome(client, origin{from: client.Remote()})
		return
	}
	nobody := guest{config: l.config(), seat: seat{cost: headerCost}}
	if why, ok := l.takeSeat(&nobody); !ok {
		l.refuse(why)
		client.Close(false)
		return
	}
	l.active.Go(func() {
		conn, err := client.Net()
		if err != nil {
			l.vacate(nobody.seat)
			l.refuse(Full)
			return
		}
		o, err := readHeader(l.stopped, conn, l.patience.header)
		l.vacate(nobody.seat)
		switch {
		case err == nil:
			l.welcome(sock.Adopt(conn), o)
			return
		case errors.Is(err, forward.ErrSilent):
		case l.stopped.Err() != nil:
			l.refuse(Stopping)
		default:
			l.refuse(BadHeader)
			l.reporter.badHeader.Store(&err)
		}
		sock.Adopt(conn).Close(errors.Is(err, forward.ErrSilent))
	})
}

// welcome does not wait.
func (l *Listener) welcome(client sock.Conn, o origin) {
	g, _, ok := l.admit(o.from.Addr(), false)
	if !ok {
		client.Close(false)
		return
	}
	switch upstream, err := l.connectAtOnce(&g); {
	case err != nil:
		client.Close(g.terms.alwaysCloses())
		l.settle(g, err)
	case upstream != nil:
		l.settle(g, l.startRelay(client, upstream, forward.Link{Early: o.early}, o.from, g))
	default:
		go l.connect(client, o, g)
	}
}

func (g *guest) connectDelay() time.Duration {
	return max(g.terms.Up.Faults.ConnectDelay, g.terms.Down.Faults.ConnectDelay)
}

// connectAtOnce spares a guest a goroutine if it has nothing to wait for, and its only
// upstream is on this host and ready. Otherwise it returns nil.
func (l *Listener) connectAtOnce(g *guest) (sock.Conn, error) {
	us := g.config.upstreams
	u := us.all[0]
	if g.wait+g.connectDelay() > 0 || g.unconfirmed() || g.config.SendProxyProtocol > 0 ||
		len(us.all) > 1 || !u.literal.Addr().IsLoopback() || us.isOwn(u.literal) || u.tcp.Load() != 0 {
		return nil, nil
	}
	return l.host.network.ConnectAtOnce(u.literal)
}

// connect starts the relay for a client that has a seat.
func (l *Listener) connect(client sock.Conn, o origin, g guest) {
	if !l.confirm(&g) {
		client.Close(false)
		l.vacate(g.seat)
		return
	}
	client, link, err := l.reachUpstream(client, o, g)
	if err == nil {
		err = l.startRelay(client, sock.Adopt(link.Upstream), link, o.from, g)
	}
	if err != nil {
		link.Plain.End()
	}
	l.settle(g, err)
}

// settle counts a connection that got no relay, if err says so, and frees its seat.
func (l *Listener) settle(g guest, err error) {
	switch {
	case err == nil:
		return
	case errors.Is(err, errOutage):
		l.counters.cut.Add(1)
	case errors.Is(err, forward.ErrSilent):
		l.counters.silent.Add(1)
	default:
		l.failedToConnect(err)
	}
	l.vacate(g.seat)
}

var errOutage = errors.New("an outage began")

// An arrival is a connection that waits for its turn, its delay or its handshake, and has
// no relay yet.
type arrival struct {
	caller Caller
	cancel context.CancelCauseFunc
}

func (l *Listener) expect(a *arrival, waiting bool) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	if waiting {
		l.arrivals[a] = struct{}{}
	} else {
		delete(l.arrivals, a)
	}
}

// reachUpstream returns the client as it now is, or closes it and returns an error.
func (l *Listener) reachUpstream(client sock.Conn, o origin, g guest) (_ sock.Conn, link forward.Link, err error) {
	ctx, delay := l.closed, g.connectDelay()
	if g.wait+delay > 0 || g.config.forward != nil {
		a := &arrival{caller: g.Caller}
		ctx, a.cancel = context.WithCancelCause(ctx)
		defer a.cancel(nil)
		l.expect(a, true)
		defer l.expect(a, false)
		if !awaitTurn(ctx, client, g.wait) {
			client.Close(false)
			return nil, link, forward.ErrSilent
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}

	clean := g.terms.alwaysCloses()
	if g.config.forward == nil {
		link.Early = o.early
		link.Upstream, err = l.dialUpstream(ctx, client, o, g)
	} else {
		var conn *net.TCPConn
		if conn, err = client.Net(); err != nil {
			return nil, link, err
		}
		client = sock.Adopt(conn)
		link, err = g.config.forward.Connect(ctx, conn, o.early)
		clean = ctx.Err() == nil // so that a refusal arrives
	}
	if err == nil {
		return client, link, nil
	}
	client.Close(clean)
	if errors.Is(context.Cause(ctx), errOutage) {
		err = errOutage
	}
	return nil, link, err
}

// awaitTurn waits, unless ctx ends. It reports false if the client has reset its
// connection meanwhile, which then need not trouble the upstream.
func awaitTurn(ctx context.Context, client sock.Conn, wait time.Duration) bool {
	const look = 250 * time.Millisecond
	for turn := clock() + wait; clock() < turn && ctx.Err() == nil; {
		select {
		case <-time.After(min(turn-clock(), look)):
		case <-ctx.Done():
		}
		if client.Failed() {
			return false
		}
	}
	return true
}

func (l *Listener) dialUpstream(ctx context.Context, client sock.Conn, o origin, g guest) (*net.TCPConn, error) {
	upstream, err := l.dialTCP(ctx, g.config.upstreams, g.seat.tenant.id)
	if version := g.config.SendProxyProtocol; err == nil && version > 0 {
		if !o.to.IsValid() {
			o.to = client.Local()
		}
		if err = o.writeHeader(upstream, version); err != nil {
			_ = upstream.Close()
		}
	}
	return upstream, err
}

func (l *Listener) failedToConnect(err error) {
	if l.closed.Err() == nil {
		l.counters.failed.Add(1)
		l.reporter.notice(err)
	}
}
