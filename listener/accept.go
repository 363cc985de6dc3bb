package listener

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/weir/weir/internal/forward"
	"github.com/weir/weir/internal/sock"
)

// accept runs until the port is closed.
func (l *Listener) accept(port *net.TCPListener) {
	const shortestPause, longestPause = 5 * time.Millisecond, 250 * time.Millisecond
	pause := shortestPause
	for {
		client, err := port.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Most likely descriptors have run out. The client waits in the backlog.
			l.reporter.notice(err)
			time.Sleep(pause)
			pause = min(2*pause, longestPause)
			continue
		}
		pause = shortestPause

		_ = client.SetLinger(0) // from here on, anything but a clean end is a reset
		l.receive(client)
	}
}

// receive decides on a new connection, or has its header read first.
func (l *Listener) receive(client *net.TCPConn) {
	o := originOf(client)
	if !l.config().trusted.Contains(o.from.Addr()) {
		l.welcome(client, o)
		return
	}
	nobody := guest{config: l.config(), seat: seat{cost: headerCost}}
	if why, ok := l.takeSeat(&nobody); !ok {
		l.refuse(why)
		_ = client.Close()
		return
	}
	l.active.Go(func() {
		o, err := readHeader(l.stopped, client, l.patience.header)
		l.vacate(nobody.seat)
		switch {
		case err == nil:
			l.welcome(client, o)
			return
		case errors.Is(err, forward.ErrSilent):
			_ = client.SetLinger(-1)
		case l.stopped.Err() != nil:
			l.refuse(Stopping)
		default:
			l.refuse(BadHeader)
			l.reporter.badHeader.Store(&err)
		}
		_ = client.Close()
	})
}

func (l *Listener) welcome(client *net.TCPConn, o origin) {
	if g, _, ok := l.admit(o.from.Addr(), false); ok {
		go l.connect(client, o, g)
	} else {
		_ = client.Close()
	}
}

// connect starts the relay for a client that has a seat.
func (l *Listener) connect(client *net.TCPConn, o origin, g guest) {
	if !l.confirm(&g) {
		_ = client.Close()
		l.vacate(g.seat)
		return
	}
	link, err := l.reachUpstream(client, o, g)
	if err != nil {
		if g.terms.alwaysCloses() {
			_ = client.SetLinger(-1)
		}
		_ = client.Close()
	} else if err = l.startRelay(client, link, o.from, g); err == nil {
		return
	}
	link.Plain.End()
	switch {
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

func (l *Listener) reachUpstream(client *net.TCPConn, o origin, g guest) (link forward.Link, err error) {
	ctx, delay := l.closed, max(g.terms.Up.Faults.ConnectDelay, g.terms.Down.Faults.ConnectDelay)
	if g.wait+delay > 0 || g.config.forward != nil {
		a := &arrival{caller: g.Caller}
		ctx, a.cancel = context.WithCancelCause(ctx)
		defer a.cancel(nil)
		l.expect(a, true)
		defer l.expect(a, false)
		if !awaitTurn(ctx, client, g.wait) {
			return link, forward.ErrSilent
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	if g.config.forward == nil {
		link.Early = o.early
		link.Upstream, err = l.dialUpstream(ctx, o, g)
	} else if link, err = g.config.forward.Connect(ctx, client, o.early); err != nil && ctx.Err() == nil {
		_ = client.SetLinger(-1) // so that the refusal arrives
	}
	if err != nil && errors.Is(context.Cause(ctx), errOutage) {
		err = errOutage
	}
	return link, err
}

// awaitTurn waits, unless ctx ends. It reports false if the client has reset its
// connection meanwhile, which then need not trouble the upstream.
func awaitTurn(ctx context.Context, client *net.TCPConn, wait time.Duration) bool {
	const look = 250 * time.Millisecond
	for turn := clock() + wait; clock() < turn && ctx.Err() == nil; {
		select {
		case <-time.After(min(turn-clock(), look)):
		case <-ctx.Done():
		}
		if sock.Failed(client) {
			return false
		}
	}
	return true
}

func (l *Listener) dialUpstream(ctx context.Context, o origin, g guest) (*net.TCPConn, error) {
	upstream, err := l.dialTCP(ctx, g.config.upstreams, g.seat.tenant.id)
	if version := g.config.SendProxyProtocol; err == nil && version > 0 {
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
