package listener

import (
	"errors"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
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
			l.refuseFor(BadHeader, err)
		}
		sock.Adopt(conn).Close(errors.Is(err, forward.ErrSilent))
	})
}

// welcome admits a connection and has it dialed. It does not wait: it starts a goroutine
// unless the upstream has answered already, as one on this host usually has.
func (l *Listener) welcome(client sock.Conn, o origin) {
	g, _, ok := l.admit(ConnInfo{Addr: o.from.Addr()}, 0)
	if !ok {
		client.Close(false)
		return
	}
	l.port.throttle(throttleOf(l.fixtures.Up, g.id, g.terms.Up.Class))
	p := &pendingConn{listener: l, client: client, origin: o, guest: g}
	if g.wait+g.terms.connectDelay() == 0 && !g.unconfirmed() && !g.config.forwards() {
		if p.beginDial(); p.dial.Connected() {
			p.finish(p.dial.Wait(l.closed))
			return
		}
	}
	go p.connect()
}
