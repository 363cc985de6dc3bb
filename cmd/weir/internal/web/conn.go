package web

import (
	"errors"
	"io"
	"net"
	"time"
)

// A connState says whether a connection is waiting for its client or for the server. Only a
// connection that waits for its client can be evicted.
type connState int

const (
	// starting lasts until the server's next read. This wait is not the client's fault.
	starting connState = iota
	// readingRequest lasts until a request has arrived with all of its body.
	readingRequest
	// handling lasts until the first byte of the response is written.
	handling
	// writingResponse lasts until the kernel has accepted the whole response.
	writingResponse
)

// A conn is a connection that holds a slot of a limiter, and tracks its own state.
type conn struct {
	net.Conn
	limiter    *Limiter
	onLoopback bool // This is true if the listener is bound to a loopback address.

	// These are guarded by limiter.mu.
	state connState
	since time.Time // This is when the state began.
}

// advance changes the state, but only if the current state is from.
func (c *conn) advance(from, to connState) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	if c.state == from {
		c.state, c.since = to, time.Now()
	}
}

// enter changes the state unconditionally.
func (c *conn) enter(state connState) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.state, c.since = state, time.Now()
}

func (c *conn) Read(b []byte) (int, error) {
	c.advance(starting, readingRequest)
	return c.Conn.Read(b)
}

func (c *conn) Write(b []byte) (int, error) {
	// A pipelined request is answered without a read before it.
	c.advance(starting, writingResponse)
	c.advance(handling, writingResponse)
	return c.Conn.Write(b)
}

// CloseWrite lets package http send a FIN after a response, before it closes a connection that
// has unread request data. A plain close would send a reset, and could lose the response.
func (c *conn) CloseWrite() error {
	if closer, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return closer.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *conn) Close() error {
	defer c.limiter.release(c)
	return c.Conn.Close()
}

// evict resets the connection, so that the kernel does not keep an unread response.
func (c *conn) evict() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // This fails only if the connection was just closed.
	}
	_ = c.Close()
}

// A requestBody moves its connection to the handling state when the body has been read to
// its end.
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
