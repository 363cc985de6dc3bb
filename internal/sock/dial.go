package sock

import (
	"context"
	"net"
	"net/netip"
	"os"
	"syscall"
)

// A Handshake is an outgoing TCP connection attempt.
type Handshake interface {
	// Connected reports whether Wait would return a connection without blocking.
	Connected() bool
	// Wait blocks until the handshake ends, and must be called exactly once. If the connection was
	// established and then reset, Wait still returns it, so that the data the peer sent can be read.
	Wait(ctx context.Context) (Conn, error)
}

// wasConnected reports whether a connect error means that the connection was established and then
// reset. A reset in reply to the SYN itself is reported differently, as ECONNREFUSED.
func wasConnected(err error) bool { return reset.has(err) || brokenPipe.has(err) }

// A portableHandshake implements [Handshake] with package net. It does not dial until Wait is called.
type portableHandshake struct {
	to     netip.AddrPort
	sizing Sizing
}

func (*portableNetwork) DialTCP(to netip.AddrPort, t Sizing) Handshake {
	return portableHandshake{to, t}
}

func (portableHandshake) Connected() bool { return false }

func (h portableHandshake) Wait(ctx context.Context) (Conn, error) {
	// If the connection is reset before package net sees it established, package net closes the
	// socket, which would discard the data that the peer sent. A duplicate descriptor keeps the socket
	// open.
	var dup *os.File
	defer func() { _ = dup.Close() }() // Closing a nil file is harmless.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			sizeSocket(fd, h.sizing, h.to.Addr().IsLoopback())
			_ = dup.Close() // Package net may retry with a new socket.
			dup = duplicate(fd)
		})
	}}
	dialer.SetMultipathTCP(false)
	conn, err := dialer.DialContext(ctx, "tcp", h.to.String())
	if tcp, ok := conn.(*net.TCPConn); ok {
		return Adopt(tcp), nil
	}
	if wasConnected(err) && dup != nil {
		if conn, dupErr := fileConn(dup); dupErr == nil {
			return netConn{conn: conn, failure: failureOf(err)}, nil
		}
	}
	return nil, err
}
