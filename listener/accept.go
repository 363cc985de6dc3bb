package listener

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/weir/weir/internal/forward"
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
		if caller, _, terms, _ := l.admit(addrPort(client.RemoteAddr()).Addr(), false); terms != nil {
			go l.connect(client, caller, max(terms.Up.Faults.ConnectDelay, terms.Down.Faults.ConnectDelay))
		} else {
			_ = client.Close()
		}
	}
}

// connect starts the relay for a client that has a seat.
func (l *Listener) connect(client *net.TCPConn, caller Caller, delay time.Duration) {
	link, err := l.reachUpstream(client, caller, delay)
	if err != nil {
		_ = client.Close()
	} else if err = l.startRelay(client, link, caller); err == nil {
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
	l.host.mu.Lock()
	l.leaveSeat(l.connectionSeat())
	l.host.mu.Unlock()
	l.active.Done()
}

var errOutage = errors.New("an outage began")

// An arrival is a connection that waits for its delay or its handshake, and has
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

func (l *Listener) reachUpstream(client *net.TCPConn, caller Caller, delay time.Duration) (link forward.Link, err error) {
	ctx := l.closed
	if delay > 0 || l.forward != nil {
		a := &arrival{caller: caller}
		ctx, a.cancel = context.WithCancelCause(ctx)
		defer a.cancel(nil)
		l.expect(a, true)
		defer l.expect(a, false)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	if l.forward == nil {
		link.Upstream, err = l.upstream.dialTCP(ctx, l.upstream.address)
	} else if link, err = l.forward.Connect(ctx, client); err != nil && ctx.Err() == nil {
		_ = client.SetLinger(-1) // so that the refusal arrives
	}
	if err != nil && errors.Is(context.Cause(ctx), errOutage) {
		err = errOutage
	}
	return link, err
}

func (l *Listener) failedToConnect(err error) {
	if l.closed.Err() == nil {
		l.counters.failed.Add(1)
		l.reporter.notice(err)
	}
}
