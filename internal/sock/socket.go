package sock

import (
	"context"
	"crypto/tls"
	"io"
	"time"
)

// A socket is what a portable stream needs of the system. Tests imitate each system with one.
type socket interface {
	io.ReadWriter
	// awaitReadable returns when a read would not wait, so that an idle stream needs no buffer.
	awaitReadable() error
	// pendingError returns the error that the next read or write would have. On Unix
	// that clears it.
	pendingError() error
	// disconnected reports whether the connection is over in both directions.
	disconnected() bool
	// finAtRisk reports whether the peer's FIN has arrived, on a system where a later
	// reset would hide that.
	finAtRisk() bool
	unsent() int
	limitWindow(window int)
	roundTrip() time.Duration
	closeWrite()
	Close(clean bool)
}

// ask calls f with the descriptor. It returns the zero value if the connection is closed.
func ask[T any](c netConn, f func(fd uintptr) T) (answer T) {
	raw, _ := c.conn.SyscallConn() // fails only for the zero conn
	_ = raw.Control(func(fd uintptr) { answer = f(fd) })
	return answer
}

func (c netConn) Read(p []byte) (int, error)  { return c.conn.Read(p) }
func (c netConn) Write(p []byte) (int, error) { return c.conn.Write(p) }
func (c netConn) pendingError() error         { return ask(c, pendingError) }
func (c netConn) disconnected() bool          { return ask(c, disconnected) }
func (c netConn) finAtRisk() bool             { return ask(c, finAtRisk) }
func (c netConn) unsent() int                 { return ask(c, unsent) }
func (c netConn) roundTrip() time.Duration    { return ask(c, roundTrip) }

func (c netConn) awaitReadable() error {
	raw, _ := c.conn.SyscallConn() // fails only for the zero conn
	return awaitReadable(raw)
}

func (c netConn) limitWindow(window int) {
	raw, _ := c.conn.SyscallConn()                                // fails only for the zero conn
	_ = raw.Control(func(fd uintptr) { limitWindow(fd, window) }) // closed: it needs no limit
}

// closeWrite fails only after a reset, which a read or a poll finds.
func (c netConn) closeWrite() { _ = c.conn.CloseWrite() }

// TLSClient runs a client's TLS handshake on c, which it takes over even if it fails. The
// result is good only for [Network.Stream], whose stream carries the plain text.
func TLSClient(ctx context.Context, c Conn, config *tls.Config) (Conn, error) {
	tcp, err := c.Net()
	if err != nil {
		return nil, err
	}
	secured := tlsConn{netConn{conn: tcp}, tls.Client(tcp, config)}
	if err := secured.tls.HandshakeContext(ctx); err != nil {
		secured.Close(false)
		return nil, err
	}
	return secured, nil
}

type tlsConn struct {
	netConn
	tls *tls.Conn
}

func (c tlsConn) Read(p []byte) (int, error)  { return c.tls.Read(p) }
func (c tlsConn) Write(p []byte) (int, error) { return c.tls.Write(p) }

// awaitReadable cannot ask the socket, since package tls may have read ahead.
func (tlsConn) awaitReadable() error { return nil }

// closeWrite sends an alert, which may have to wait for the peer.
func (c tlsConn) closeWrite() {
	go func() {
		_ = c.tls.CloseWrite() // a failure shows in a read
		c.netConn.closeWrite()
	}()
}
