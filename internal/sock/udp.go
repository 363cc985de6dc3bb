package sock

import "net/netip"

// udpBufferSize is requested for both SO_RCVBUF and SO_SNDBUF of a UDP socket. It holds about 20 ms of
// full-size datagrams at 200,000 a second. The system may grant less.
const udpBufferSize = 4 << 20

// A Peer is the pair of addresses that a datagram travels between. It is the zero value for a socket
// from [Network.DialUDP].
type Peer struct {
	Remote netip.AddrPort
	// Local is the address that the peer sent to, and so the source address for replies. It is set
	// only if the socket is bound to a wildcard address. A link-local address has its interface index
	// as its zone.
	Local netip.Addr
}

// A Receiver handles the datagrams and errors of a [PacketConn]. Its methods are called one at a time.
// They must not block or retain the slices that they are given.
type Receiver interface {
	// Receive handles consecutive datagrams from one peer. hopLimit is the hop limit (TTL) of the
	// first datagram, or zero if the system does not report it.
	Receive(from Peer, hopLimit int, datagrams [][]byte)
	// Dropped reports that the kernel dropped n datagrams because the receive buffer was full. A GSO
	// batch may count as one datagram.
	Dropped(n int)
	// ICMPError reports an ICMP error, such as "port unreachable", for a datagram that was sent earlier.
	ICMPError(err error)
}

// Sent counts what [PacketConn.Send] passed to the kernel. Any other datagrams were dropped.
type Sent struct{ Datagrams, Bytes int }

// A PacketConn is a UDP socket. It is safe for concurrent use.
type PacketConn interface {
	// Start begins delivering datagrams to r. It must be called only once.
	Start(r Receiver) error
	// Send sends the datagrams in order, and drops any that the kernel does not accept.
	Send(to Peer, datagrams [][]byte) Sent
	// Close releases the socket, and may be called by the receiver. The receiver may still get
	// datagrams that were read earlier.
	Close()
}

// maxSendAttempts is how often a send is attempted. Retries are needed because a socket reports an
// ICMP error for an earlier datagram by failing the next send, without sending anything.
const maxSendAttempts = 3

// isICMPError reports whether a read of a UDP socket failed for a reason other than EAGAIN or EINTR.
// In practice that reason is an ICMP error.
func isICMPError(err error) bool { return !tryAgain.has(err) }

// A dropCounter holds the last value read of the kernel's cumulative drop count for a socket.
type dropCounter uint32

// sinceLastCall returns the number of drops since the previous call.
func (seen *dropCounter) sinceLastCall(fd uintptr) int {
	before := *seen
	*seen = dropCounter(kernelDrops(fd))
	return int(*seen - before)
}
