package sock

import "net/netip"

// socketBuffer is asked for each way on a UDP socket. At 200,000 full datagrams
// a second it bridges about 20 ms without a reader. The system may grant less.
const socketBuffer = 4 << 20

// A Peer is the far end of a datagram. It is zero for a dialed socket.
type Peer struct {
	Remote netip.AddrPort
	// Local is the address that the peer wrote to, if the socket has many. A link-local
	// one has the number of its interface as its zone.
	Local netip.Addr
}

// A Receiver is given what arrives at a socket, one call at a time. It must not
// keep the slices or wait.
type Receiver interface {
	// Receive takes datagrams that came one after another from the same peer. The
	// hop limit (IPv4's TTL) is that of the first, or zero if the system does not tell.
	Receive(from Peer, hopLimit int, datagrams [][]byte)
	// Dropped says that the kernel had no room for n datagrams or trains.
	Dropped(n int)
	// Refused says that the network turned back something sent earlier.
	Refused(err error)
}

// Sent is the outcome of [PacketConn.Send]. The other datagrams are lost.
type Sent struct{ Datagrams, Bytes int }

// PacketConn is a UDP socket. It is safe for concurrent use.
type PacketConn interface {
	// Start begins reading. It is called once.
	Start(r Receiver) error
	// Send sends datagrams in order.
	Send(to Peer, datagrams [][]byte) Sent
	// Close frees the socket. The receiver may call it, and may yet be given
	// what was read before.
	Close()
}

// sendTries is how often a datagram is tried. A socket reports an ICMP error
// for an earlier datagram by failing the next send, which then sent nothing.
const sendTries = 3

// isRefusal tells an ICMP error from a read that merely found nothing.
func isRefusal(err error) bool { return !tryAgain.has(err) }

// A dropCounter turns the kernel's running count of drops into news.
type dropCounter uint32

func (seen *dropCounter) news(fd uintptr) int {
	before := *seen
	*seen = dropCounter(kernelDrops(fd))
	return int(*seen - before)
}
