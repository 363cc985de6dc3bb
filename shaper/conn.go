package shaper

import (
	"errors"
	"io"
	"net"
	"time"
)

// A Conn is a [net.Conn] whose reads and writes pass through shapers.
type Conn struct {
	// Conn is the underlying connection. Reads and writes on it bypass the shapers.
	net.Conn

	// reader is a [Reader], or the underlying connection if reads are not shaped. The same
	// goes for writer.
	reader interface {
		io.Reader
		SetReadDeadline(time.Time) error
	}
	writer interface {
		io.Writer
		SetWriteDeadline(time.Time) error
	}
	pacers []*pacer // one for each direction that is shaped
}

// NewConn wraps c so that reads pass through the shaper read, and writes through the shaper
// write. A nil shaper means no limit. The client is the remote address of c, under the
// default [ClientPrefix]. c must be a byte stream, because one Write may become several.
func NewConn(c net.Conn, read, write *Shaper) *Conn {
	var client Client
	if remote, ok := c.RemoteAddr().(*net.TCPAddr); ok {
		client.Prefix = ClientPrefix{}.Of(remote.AddrPort().Addr())
	}
	shaped := &Conn{Conn: c, reader: c, writer: c}
	if read != nil {
		shaped.reader = &Reader{source: c, pacer: shaped.addPacer(read, client)}
	}
	if write != nil {
		shaped.writer = &Writer{dest: c, pacer: shaped.addPacer(write, client)}
	}
	return shaped
}

func (c *Conn) addPacer(s *Shaper, client Client) *pacer {
	p := newPacer(s, client)
	c.pacers = append(c.pacers, p)
	return p
}

// Read is like [Reader.Read].
func (c *Conn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Write is like [Writer.Write].
func (c *Conn) Write(p []byte) (int, error) { return c.writer.Write(p) }

// Close closes the connection. A call that is waiting for a shaper returns [net.ErrClosed].
func (c *Conn) Close() error {
	for _, p := range c.pacers {
		p.close()
	}
	return c.Conn.Close()
}

// CloseWrite half-closes the connection. It returns [errors.ErrUnsupported] if the
// underlying connection has no CloseWrite method.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// SetDeadline sets the read and write deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline sets the deadline for reads, including their wait for the shaper.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.reader.SetReadDeadline(t) }

// SetWriteDeadline sets the deadline for writes, including their wait for the shaper.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.writer.SetWriteDeadline(t) }

// NewListener returns a listener that wraps l's connections with [NewConn], so
// that the limits of read and write apply to all of those connections together.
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
