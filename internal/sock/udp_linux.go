package sock

import (
	"net"
	"net/netip"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A packetConn implements [PacketConn] with a socket that is registered with a poller.
type packetConn struct {
	sharedFD
	network *nativeNetwork
	dialed  bool

	// maxSegment is the size of the largest datagram that may be sent in a GSO batch. It is zero if
	// GSO is off.
	maxSegment atomic.Int32

	// After Start, only the poller's goroutine uses the remaining fields.
	receiver Receiver
	drops    dropCounter
	stats    trafficStats
}

func (n *nativeNetwork) AdoptUDP(c *net.UDPConn) (PacketConn, error) {
	if err := requestPacketInfo(c); err != nil {
		_ = c.Close()
		return nil, err
	}
	fd, err := detachFD(c)
	if err != nil {
		return nil, err
	}
	return newPacketConn(n, fd, false), nil
}

func (n *nativeNetwork) DialUDP(to netip.AddrPort, hopLimit int) (PacketConn, error) {
	fd, err := newSocket(to, unix.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	setHopLimit(uintptr(fd), to.Addr().Is6(), hopLimit)
	if errno := connect(fd, to); errno != 0 {
		closeFD(fd)
		return nil, os.NewSyscallError("connect", errno)
	}
	return newPacketConn(n, fd, true), nil
}

func newPacketConn(n *nativeNetwork, fd int, dialed bool) *packetConn {
	// These options only improve performance, so their errors are ignored.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, udpBufferSize)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, udpBufferSize)
	if n.fast&GRO != 0 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	}
	p := &packetConn{network: n, sharedFD: sharedFD{poller: n.poller(), fd: fd}, dialed: dialed}
	// Probe for UDP_SEGMENT, because a kernel without it would send a GSO batch as one large datagram.
	if n.fast&GSO != 0 && unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil {
		p.maxSegment.Store(maxGSOBytes)
	}
	return p
}

func (p *packetConn) Start(r Receiver) error {
	p.receiver = r
	return p.start(p)
}

func (p *packetConn) handleEvents(uint32) {
	if got := p.receive(); p.network.fast&Gather != 0 {
		p.poller.coalescer.observe(p, got)
	}
}

// receive calls recvmmsg once, and passes the datagrams, drops and errors to the receiver.
func (p *packetConn) receive() (got batchSize) {
	if p.poller.recvArgs == nil {
		p.poller.recvArgs = newRecvmmsgArgs()
	}
	args := p.poller.recvArgs
	var errno unix.Errno
	var missed int
	p.withFD(func(fd int) {
		got, errno = args.recv(fd)
		// A buffer that has overflowed holds several messages, so after a read of exactly one
		// message the getsockopt call for the drop count can be saved.
		if got.messages != 1 {
			missed = p.drops.sinceLastCall(uintptr(fd))
		}
	})
	if errno != 0 && isICMPError(errno) {
		p.receiver.ICMPError(os.NewSyscallError("recvmmsg", errno))
	}
	if missed > 0 {
		p.receiver.Dropped(missed)
	}
	args.deliver(got.messages, p.dialed, p.receiver)
	return got
}

func (p *packetConn) Send(to Peer, datagrams [][]byte) (sent Sent) {
	args, _ := sendmmsgPool.Get().(*sendmmsgArgs)
	defer sendmmsgPool.Put(args)
	p.withFD(func(fd int) {
		for len(datagrams) > 0 {
			done, errno := args.send(fd, to, datagrams, int(p.maxSegment.Load()))
			if isGSOError(errno) {
				// Whether GSO works depends on the route. If the same datagrams can be sent without
				// GSO, stop using GSO for datagrams of this size or larger.
				if done, errno = args.send(fd, to, datagrams, 0); errno == 0 {
					p.maxSegment.Store(int32(len(datagrams[0]) - 1))
				}
			}
			if errno == unix.EAGAIN {
				return // The send buffer is full. Drop the rest, since waiting would delay other flows.
			}
			sent.Datagrams += done.Datagrams
			sent.Bytes += done.Bytes
			// If nothing was sent, skip the datagram that caused the error.
			datagrams = datagrams[max(1, done.Datagrams):]
		}
	})
	return sent
}

// isGSOError reports whether errno is one of the errors with which sendmmsg rejects a GSO batch.
func isGSOError(errno unix.Errno) bool {
	return errno == unix.EIO || errno == unix.EMSGSIZE || errno == unix.EINVAL
}
