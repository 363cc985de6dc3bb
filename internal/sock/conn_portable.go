package sock

import (
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// A socket is the blocking connection beneath a [portableStream]. Tests use a fake socket to imitate
// each operating system.
type socket interface {
	io.ReadWriter
	// awaitReadable blocks until a read would not block. An idle stream waits here, so that it holds
	// no buffer.
	awaitReadable() error
	// pendingError returns SO_ERROR, the error that the next read or write would return. On Unix,
	// reading the error clears it.
	pendingError() error
	// disconnected reports whether the connection has ended in both directions.
	disconnected() bool
	// finAtRisk reports whether the peer's FIN has arrived and a later reset would hide the FIN from
	// the reader. It is always false on Linux.
	finAtRisk() bool
	// The remaining methods implement the methods of [Stream] that have the same names.
	unacked() int
	limitWindow(window int)
	roundTrip() time.Duration
	closeWrite()
	Close(clean bool)
}

// Adopt takes ownership of a connection of package net, and returns it as a [Conn].
func Adopt(c *net.TCPConn) Conn {
	_ = c.SetLinger(0) // If the connection is already dead, the first read reports the error.
	return netConn{conn: c}
}

// fileConn returns a connection of package net for a TCP socket. The caller must still close file.
func fileConn(file *os.File) (*net.TCPConn, error) {
	conn, err := net.FileConn(file)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

// A netConn implements [Conn] and [socket] with package net.
type netConn struct {
	conn *net.TCPConn
	// failure is set if the connection was reset before the dial returned.
	failure Failure
}

func (c netConn) Remote() netip.AddrPort     { return AddrPort(c.conn.RemoteAddr()) }
func (c netConn) Local() netip.AddrPort      { return AddrPort(c.conn.LocalAddr()) }
func (c netConn) Net() (*net.TCPConn, error) { return c.conn, nil }

func (c netConn) Failed() bool { return query(c, hasFailed) }

func (c netConn) Close(clean bool) {
	if clean {
		_ = c.conn.SetLinger(-1)
	}
	_ = c.conn.Close()
}

// control calls f with the descriptor of c. It returns an error if c is closed.
func control(c syscall.Conn, f func(fd uintptr)) error {
	raw, _ := c.SyscallConn() // SyscallConn fails only for a zero value.
	return raw.Control(f)
}

// query returns the result of calling f with the descriptor of c, or the zero value if c is closed.
func query[T any](c netConn, f func(fd uintptr) T) (result T) {
	_ = control(c.conn, func(fd uintptr) { result = f(fd) })
	return result
}

func (c netConn) Read(p []byte) (int, error)  { return c.conn.Read(p) }
func (c netConn) Write(p []byte) (int, error) { return c.conn.Write(p) }
func (c netConn) pendingError() error         { return query(c, pendingError) }
func (c netConn) disconnected() bool          { return query(c, disconnected) }
func (c netConn) finAtRisk() bool             { return query(c, finAtRisk) }
func (c netConn) unacked() int                { return query(c, unacked) }
func (c netConn) roundTrip() time.Duration    { return query(c, roundTrip) }

func (c netConn) awaitReadable() error {
	raw, _ := c.conn.SyscallConn() // SyscallConn fails only for a zero value.
	return awaitReadable(raw)
}

func (c netConn) limitWindow(window int) {
	_ = control(c.conn, func(fd uintptr) { limitWindow(fd, window) }) // A closed socket needs no limit.
}

// closeWrite ignores the error of shutdown, which fails only after a reset. The stream detects the
// reset when it next reads or polls.
func (c netConn) closeWrite() { _ = c.conn.CloseWrite() }
