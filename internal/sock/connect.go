package sock

import (
	"context"
	"net"
	"net/netip"
	"syscall"
)

// A Handshake is a TCP connection that is being made.
type Handshake interface {
	// Connected reports whether Wait would return a connection at once.
	Connected() bool
	// Wait returns the connection. It must be called exactly once. A connection that was
	// made and then reset is no failure: it is returned, with what the peer had sent.
	Wait(ctx context.Context) (Conn, error)
}

// wasConnected reports whether the error that ended a handshake is about a connection that
// had been made. A reset in answer to the SYN itself is reported as a refusal.
func wasConnected(err error) bool { return reset.has(err) || brokenPipe.has(err) }

// A portableHandshake does all of its work in Wait.
type portableHandshake struct {
	to       netip.AddrPort
	throttle Throttle
}

func (portableHandshake) Connected() bool { return false }

func (h portableHandshake) Wait(ctx context.Context) (Conn, error) {
	// Package net closes a socket that was reset before it looked, and so discards what
	// the peer had sent. A second descriptor keeps the socket.
	var spare spareSocket
	defer spare.close()
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			if h.throttle > 0 {
				throttle(fd, h.throttle, h.to.Addr().IsLoopback())
			}
			spare.keep(fd)
		})
	}}
	dialer.SetMultipathTCP(false)
	conn, err := dialer.DialContext(ctx, "tcp", h.to.String())
	if tcp, ok := conn.(*net.TCPConn); ok {
		return Adopt(tcp), nil
	}
	if wasConnected(err) {
		if conn, failure := spare.conn(); failure == nil {
			return netConn{conn: conn, fault: faultOf(err)}, nil
		}
	}
	return nil, err
}
