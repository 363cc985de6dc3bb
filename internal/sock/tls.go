package sock

import (
	"context"
	"crypto/tls"
)

// TLSClient performs a TLS client handshake on c. It takes ownership of c, even if it returns an
// error. The result may only be passed to [Network.Stream], and that stream carries the plaintext.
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

// A tlsConn is a [netConn] whose reads and writes go through TLS.
type tlsConn struct {
	netConn
	tls *tls.Conn
}

func (c tlsConn) Read(p []byte) (int, error)  { return c.tls.Read(p) }
func (c tlsConn) Write(p []byte) (int, error) { return c.tls.Write(p) }

// awaitReadable returns at once. Polling the socket would miss data that package tls has already read
// and buffered.
func (tlsConn) awaitReadable() error { return nil }

// closeWrite sends the close_notify alert and then a FIN. It uses a goroutine, because writing the
// alert blocks while the peer is not reading.
func (c tlsConn) closeWrite() {
	go func() {
		_ = c.tls.CloseWrite() // If the connection has failed, the next read reports the error.
		c.netConn.closeWrite()
	}()
}
