package web

import (
	"errors"
	"io"
	"net"
	"time"
)

// A phase says whether a connection waits for its client or for the server.
type phase int

const (
	// starting lasts until the server's next read. The client is not to blame for it.
	starting phase = iota
	// readingRequest lasts until a request has arrived with all of its body.
	readingRequest
	// handling lasts until the first byte of the answer is written.
	handling
	// writingAnswer lasts until the system has taken all of the answer.
	writingAnswer
)

// A conn is a connection that holds a slot of a limiter, and tracks its phase for it.
type conn struct {
	net.Conn
	limiter *Limiter

	// These are guarded by the limiter's lock.
	phase phase
	since time.Time
}

// advance moves to another phase, if the connection is in the given one.
func (c *conn) advance(from, to phase) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	if c.phase == from {
		c.phase, c.since = to, time.Now()
	}
}

// enter moves to a phase from any other.
func (c *conn) enter(p phase) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.phase, c.since = p, time.Now()
}

func (c *conn) Read(b []byte) (int, error) {
	c.advance(starting, readingRequest)
	return c.Conn.Read(b)
}

func (c *conn) Write(b []byte) (int, error) {
	// A pipelined request is answered without a read before it.
	c.advance(starting, writingAnswer)
	c.advance(handling, writingAnswer)
	return c.Conn.Write(b)
}

// CloseWrite lets package http end an answer before it closes with a request unread.
func (c *conn) CloseWrite() error {
	if halves, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return halves.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *conn) Close() error {
	defer c.limiter.release(c)
	return c.Conn.Close()
}

// evict resets the connection, so that the system does not keep an unread answer.
func (c *conn) evict() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it fails only if the connection has just been closed
	}
	_ = c.Close() // likewise
}

// A requestBody starts its connection's handling phase when it has been read to its end.
type requestBody struct {
	io.ReadCloser
	conn *conn
}

func (b requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.conn.advance(readingRequest, handling)
	}
	return n, err
}
