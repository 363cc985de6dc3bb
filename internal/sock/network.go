package sock

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/weir/weir/internal/buffer"
)

// FastPaths is a set of optimizations that are available on Linux.
type FastPaths uint8

// The fast paths.
const (
	Splice  FastPaths = 1 << iota // Bulk TCP data moves with splice, without a copy to user space.
	GRO                           // Several datagrams are read as one message, with UDP_GRO.
	GSO                           // Several datagrams are written as one message, with UDP_SEGMENT.
	Gather                        // Read coalescing: a busy UDP socket is read on a timer.
	epoll                         // The native network itself, which all other fast paths need.
	AllFast = Splice | GRO | GSO | Gather | epoll
)

// ParseFastPaths parses a comma-separated list of the names splice, gro, gso, gather and all.
func ParseFastPaths(list string) (FastPaths, error) {
	names := map[string]FastPaths{"": 0, "splice": Splice, "gro": GRO, "gso": GSO, "gather": Gather, "all": AllFast}
	var set FastPaths
	for name := range strings.SplitSeq(list, ",") {
		path, ok := names[strings.ToLower(strings.TrimSpace(name))]
		if !ok {
			return 0, fmt.Errorf("%q is not a fast path: choose from splice, gro, gso, gather and all", name)
		}
		set |= path
	}
	return set, nil
}

// A Network creates non-blocking sockets and timers.
type Network interface {
	// Stream turns c into a Stream, which notifies waker whenever its state may have changed. Stream
	// takes ownership of c, even if it returns an error. The sibling is the other stream of the same
	// waker, or nil.
	Stream(c Conn, waker Waker, sibling Stream) (Stream, error)
	// ListenTCP opens a listening socket. It also returns the bound address, which has the port that
	// the system chose if the given port was zero.
	ListenTCP(at netip.AddrPort) (Listener, netip.AddrPort, error)
	// DialTCP starts a TCP connection without waiting for the handshake.
	DialTCP(to netip.AddrPort, t Sizing) Handshake
	// AdoptUDP turns a bound socket into a PacketConn. It takes ownership of c, even if it returns an
	// error.
	AdoptUDP(c *net.UDPConn) (PacketConn, error)
	// DialUDP returns a UDP socket that is connected to one address. Its datagrams are sent with the
	// given hop limit (TTL). Zero selects the system's default.
	DialUDP(to netip.AddrPort, hopLimit int) (PacketConn, error)
	// NewAlarm returns an alarm that notifies waker. The alarm is not yet set.
	NewAlarm(waker Waker) Alarm
	// Descriptors returns the maximum number of file descriptors that the network opens for its own
	// use, not counting sockets.
	Descriptors() int
	// Close releases the network's resources. All of its sockets must be closed first.
	Close()
}

// NewNetwork returns the fastest network that uses none of the disabled fast paths. Data that the
// network buffers for a slow peer is charged to memory.
func NewNetwork(disabled FastPaths, memory buffer.Budget) (Network, error) {
	if disabled&epoll != 0 {
		return &portableNetwork{memory: memory}, nil
	}
	return newNativeNetwork(AllFast&^disabled, memory)
}

// A portableNetwork implements [Network] with package net and goroutines.
type portableNetwork struct {
	memory  buffer.Budget
	workers sync.WaitGroup
}

func (n *portableNetwork) Stream(c Conn, waker Waker, _ Stream) (Stream, error) {
	if secured, ok := c.(tlsConn); ok {
		return newPortableStream(n, secured, NoError, waker), nil
	}
	conn, _ := c.(netConn)              // This network creates no other kind of Conn.
	_ = control(conn.conn, limitUnsent) // If the socket is closed, the first read reports the error.
	return newPortableStream(n, conn, conn.failure, waker), nil
}

func (n *portableNetwork) NewAlarm(waker Waker) Alarm { return &portableAlarm{waker: waker} }

func (n *portableNetwork) Descriptors() int { return 0 }

func (n *portableNetwork) Close() { n.workers.Wait() }
