package listener

import (
	"errors"
	"io"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/identify"
	"github.com/weir/weir/listener/internal/relay"
	"github.com/weir/weir/shaper"
)

// acceptHandler takes the connections that arrive at a listener's TCP port.
type acceptHandler struct{ *Listener }

// Failed reports that accept(2) has failed.
func (l acceptHandler) Failed(err error) { l.env.Stats.Warn(err) }

// Accept identifies a new connection, and starts it. It does not block.
func (l acceptHandler) Accept(conn sock.Conn) {
	if !l.settings.Load().headerSenders.Contains(conn.Remote().Addr()) {
		l.startConn(conn, identify.Info{Source: conn.Remote()})
		return
	}
	// A connection that waits for its header has no client yet, but counts against the other limits.
	slot, why := l.table.Acquire(conntrack.Unidentified, shaper.Client{}, 0)
	switch {
	case slot == nil:
		l.env.Stats.Refuse(why, nil)
		conn.Close(false)
	case !l.commit(slot):
		slot.Release(func() { conn.Close(false) })
	default:
		l.env.Tasks.Go(func() { l.readHeader(conn, slot) })
	}
}

// readHeader identifies a connection by its PROXY header, and starts it.
func (l *Listener) readHeader(accepted sock.Conn, slot *conntrack.Slot) {
	conn, err := accepted.Net()
	if err != nil {
		slot.Release(nil)
		l.env.Stats.Refuse(Full, nil)
		return
	}
	info, err := identify.ReadHeader(l.stopped, conn, l.headerTimeout)
	slot.Release(nil)
	healthCheck := errors.Is(err, io.EOF)
	switch {
	case err == nil:
		l.startConn(sock.Adopt(conn), info)
		return
	case healthCheck:
	case l.stopped.Err() != nil:
		l.env.Stats.Refuse(Stopping, nil)
	default:
		l.env.Stats.Refuse(BadHeader, err)
	}
	sock.Adopt(conn).Close(healthCheck)
}

// startConn takes an identified connection through policy and admission, and has it dialed and relayed.
func (l *Listener) startConn(conn sock.Conn, info identify.Info) {
	a, _ := l.resolveAndAdmit(info.Source, conntrack.TCP, 0)
	if a == nil {
		conn.Close(false)
		return
	}
	// A connection's segment size is fixed by its handshake, before weir knows its policy.
	// So this connection's share is used as the estimate for the next one.
	sizing := relay.SocketSizing(l.env.Stats.Up.Shaper, a.Client, a.Policy.Up.Class)
	l.setAcceptSizing(sizing)
	p := &pendingConn{listener: l, conn: conn, identity: info, admission: a, slowUp: sizing.Active()}
	p.start()
}
