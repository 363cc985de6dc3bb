package shaper

import (
	"errors"
	"net"
	"net/netip"
	"time"
)

// A Conn is a [net.Conn] whose reads and writes pass through shapers.
type Conn struct {
	conn   net.Conn
	reader *Reader // nil if reads are not shaped
	writer *Writer // nil if writes are not
}

// NewConn shapes what is read from c with read, and what is written with write.
// Either may be nil, for no limit. The client is c's remote address, by the
// default [ClientPrefix]. c must be a stream, since writes are cut into pieces.
func NewConn(c net.Conn, read, write *Shaper) *Conn {
	var client netip.Prefix
	if remote, ok := c.RemoteAddr().(*net.TCPAddr); ok {
		client = ClientPrefix{}.Of(remote.AddrPort().Addr())
	}
	shaped := &Conn{conn: c}
	if read != nil {
		shaped.reader = &Reader{source: c, pacer: newPacer(read, client)}
	}
	if write != nil {
		shaped.writer = &Writer{sink: c, pacer: newPacer(write, client)}
	}
	return shaped
}

// Read is like [Reader.Read].
func (c *Conn) Read(p []byte) (int, error) {
	if c.reader == nil {
		return c.conn.Read(p)
	}
	return c.reader.Read(p)
}

// Write is like [Writer.Write].
func (c *Conn) Write(p []byte) (int, error) {
	if c.writer == nil {
		return c.conn.Write(p)
	}
	return c.writer.Write(p)
}

// Close ends any wait, with [net.ErrClosed], and closes the connection.
func (c *Conn) Close() error {
	if c.reader != nil {
		c.reader.pacer.close()
	}
	if c.writer != nil {
		c.writer.pacer.close()
	}
	return c.conn.Close()
}

// CloseWrite half-closes the connection, or returns [errors.ErrUnsupported].
func (c *Conn) CloseWrite() error {
	if half, ok := c.conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline holds for waiting in the shaper as for the connection.
func (c *Conn) SetReadDeadline(t time.Time) error {
	if c.reader == nil {
		return c.conn.SetReadDeadline(t)
	}
	return c.reader.SetReadDeadline(t)
}

// SetWriteDeadline holds for waiting in the shaper as for the connection.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	if c.writer == nil {
		return c.conn.SetWriteDeadline(t)
	}
	return c.writer.SetWriteDeadline(t)
}

// LocalAddr returns the connection's.
func (c *Conn) LocalAddr() net.Addr { return c.conn.LocalAddr() }

// RemoteAddr returns the connection's.
func (c *Conn) RemoteAddr() net.Addr { return c.conn.RemoteAddr() }

// NetConn returns the connection beneath. What uses it directly is not shaped.
func (c *Conn) NetConn() net.Conn { return c.conn }

// NewListener returns a listener that wraps l's connections with [NewConn], so
// that they share the limits of read and write.
func NewListener(l net.Listener, read, write *Shaper) net.Listener {
	return &listener{l, read, write}
}

type listener struct {
	net.Listener
	read, write *Shaper
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return NewConn(c, l.read, l.write), nil
}
