package sock

import (
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// A Conn is a TCP connection that is not yet a [Stream]. Unless it is closed cleanly
// it ends in a reset.
type Conn interface {
	Remote() netip.AddrPort
	Local() netip.AddrPort
	// Failed reports whether it has been reset.
	Failed() bool
	// Net hands it over to package net, even if that fails.
	Net() (*net.TCPConn, error)
	Close(clean bool)
}

// A AcceptHandler is given what comes to a [Listener], one call at a time. It must not wait.
type AcceptHandler interface {
	Accept(Conn)
	// Failed says that accepting pauses, most likely for want of descriptors. The
	// clients wait in the backlog.
	Failed(error)
}

// A Listener is a listening TCP socket. It is safe for concurrent use.
type Listener interface {
	// Start begins accepting. It is called once.
	Start(AcceptHandler) error
	// Throttle sets how later connections begin.
	Throttle(Throttle)
	// Close frees the port. The greeter may yet be given what was accepted before.
	Close()
}

// A Throttle has a connection begin with small segments and a small receive window, so that its
// sender's kernel does not take megabytes of buffer. Its value is the segment size on loopback.
// Zero leaves both to the system, as do all systems but Linux.
type Throttle int32

const (
	ethernetSegment = 1460
	maxSegment      = 32_767 // that TCP_MAXSEG takes
)

// ThrottleFor returns the throttle for a connection that will be read so many bytes at a time.
// Segments that are much smaller than a read would only cost CPU.
func ThrottleFor(read int) Throttle {
	return Throttle(min(max(1, read/ethernetSegment)*ethernetSegment, maxSegment))
}

// NetworkOf returns what package net calls "tcp" or "udp" at an address. Without
// the version, 0.0.0.0 would take IPv6 too.
func NetworkOf(protocol string, at netip.AddrPort) string {
	if at.Addr().Is4() {
		return protocol + "4"
	}
	return protocol
}

// listenTCP calls prepare before any client can connect, so that all inherit what it sets.
func listenTCP(at netip.AddrPort, prepare func(fd uintptr)) (*net.TCPListener, netip.AddrPort, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error { return raw.Control(prepare) }}
	config.SetMultipathTCP(false) // it lacks the queue lengths and options that the relay needs
	l, err := config.Listen(context.Background(), NetworkOf("tcp", at), net.TCPAddrFromAddrPort(at).String())
	if err != nil {
		return nil, at, err
	}
	tcp, _ := l.(*net.TCPListener)
	return tcp, AddrPort(l.Addr()), nil
}

// A backoff is the pause after a failure to accept.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	*b = min(max(2**b, backoff(5*time.Millisecond)), backoff(250*time.Millisecond))
	return time.Duration(*b)
}

// Adopt takes over a connection of package net.
func Adopt(c *net.TCPConn) Conn {
	_ = c.SetLinger(0) // fails only if it is closed or the peer is gone, which a read finds out
	return netConn{conn: c}
}

type netConn struct {
	conn  *net.TCPConn
	fault Failure // that its handshake has already met
}

func (c netConn) Remote() netip.AddrPort     { return AddrPort(c.conn.RemoteAddr()) }
func (c netConn) Local() netip.AddrPort      { return AddrPort(c.conn.LocalAddr()) }
func (c netConn) Net() (*net.TCPConn, error) { return c.conn, nil }

func (c netConn) Failed() bool { return ask(c, failed) }

func (c netConn) Close(clean bool) {
	if clean {
		_ = c.conn.SetLinger(-1)
	}
	_ = c.conn.Close()
}

// AddrPort converts a TCP or UDP address, with IPv4 as itself.
func AddrPort(addr net.Addr) netip.AddrPort {
	a, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return Unmapped(a.AddrPort())
}

// Unmapped returns a with IPv4 as itself.
func Unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
