// Package sock gives TCP and UDP sockets calls that never wait, and tells their
// owners when to call again. It holds all that differs between systems.
//
// On Linux the sockets are plain descriptors on a few epoll instances, which
// themselves wait on Go's poller. An idle socket then needs no goroutine, and
// one that is throttled can stop reporting data, which Go's poller cannot do.
// The portable path offers the same calls over package net and goroutines.
package sock

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/weir/weir/internal/buffer"
)

// FastPaths is a set of the things that Linux does faster.
type FastPaths uint8

// The fast paths.
const (
	Splice  FastPaths = 1 << iota // bulk TCP moves through pipes, uncopied
	GRO                           // trains of datagrams are read whole
	GSO                           // trains of datagrams are written whole
	Gather                        // a busy UDP socket is read in timed batches
	epoll                         // without it there are no others
	AllFast = Splice | GRO | GSO | Gather | epoll
)

// ParseFastPaths reads a comma-separated list of splice, gro, gso, gather and all.
func ParseFastPaths(list string) (FastPaths, error) {
	names := map[string]FastPaths{"": 0, "splice": Splice, "gro": GRO, "gso": GSO, "gather": Gather, "all": AllFast}
	var set FastPaths
	for name := range strings.SplitSeq(list, ",") {
		path, ok := names[strings.ToLower(strings.TrimSpace(name))]
		if !ok {
			return 0, fmt.Errorf("%q is no fast path: choose from splice, gro, gso, gather and all", name)
		}
		set |= path
	}
	return set, nil
}

// A Network takes over sockets from package net.
type Network interface {
	// Stream takes over a connection, even if it fails. The waker is told whenever the
	// stream may have news. If the same waker has another stream, that is its sibling.
	Stream(c Conn, waker Waker, sibling Stream) (Stream, error)
	// ListenTCP listens for TCP, and returns the address with its real port.
	ListenTCP(at netip.AddrPort) (Listener, netip.AddrPort, error)
	// DialTCP begins a TCP connection, and does not wait.
	DialTCP(to netip.AddrPort, t Throttle) Handshake
	// AdoptUDP takes over a bound socket, even if it fails.
	AdoptUDP(c *net.UDPConn) (PacketConn, error)
	// DialUDP returns a UDP socket that talks to one address. Its datagrams have the given
	// hop limit, or the system's if that is zero.
	DialUDP(to netip.AddrPort, hopLimit int) (PacketConn, error)
	// NewAlarm returns an alarm that is not set.
	NewAlarm(waker Waker) Alarm
	// Descriptors returns the most that the network holds beside its sockets.
	Descriptors() int
	// Close frees the network, once its sockets are closed.
	Close()
}

// NewNetwork returns the fastest network that does without the disabled paths.
// Data that it holds for a slow peer counts against memory.
func NewNetwork(disabled FastPaths, memory buffer.Budget) (Network, error) {
	if disabled&epoll != 0 {
		return &portable{memory: memory}, nil
	}
	return newNative(AllFast&^disabled, memory)
}
