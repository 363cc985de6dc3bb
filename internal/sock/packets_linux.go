package sock

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// packets is a UDP socket on a poller.
type packets struct {
	guarded
	network *native
	dialed  bool

	// maxSegment is the largest datagram that is still sent in trains.
	maxSegment atomic.Int32

	// The poller's own.
	receiver Receiver
	drops    dropCounter
	pace     pace
}

func newPackets(n *native, fd int, dialed bool) *packets {
	// A refusal leaves smaller buffers, or datagrams that come one by one.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer)
	if n.fast&GRO != 0 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	}
	p := &packets{network: n, guarded: guarded{poller: n.poller(), fd: fd}, dialed: dialed}
	// A kernel without the option would send a train as one datagram.
	if n.fast&GSO != 0 && unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil {
		p.maxSegment.Store(maxTrainBytes)
	}
	return p
}

func (p *packets) Start(r Receiver) error {
	p.receiver = r
	return p.start(p)
}

func (p *packets) ready(uint32) {
	if got := p.receive(); p.network.fast&Gather != 0 {
		p.poller.gatherer.consider(p, got)
	}
}

// receive hands one batch to the receiver.
func (p *packets) receive() (got haul) {
	if p.poller.inbox == nil {
		p.poller.inbox = newInbox()
	}
	in := p.poller.inbox
	var errno unix.Errno
	var missed int
	p.use(func(fd int) {
		if got, errno = in.fill(fd); got.messages != 1 { // a buffer that overflowed holds more
			missed = p.drops.news(uintptr(fd))
		}
	})
	if errno != 0 && isRefusal(errno) {
		p.receiver.Refused(os.NewSyscallError("recvmmsg", errno))
	}
	if missed > 0 {
		p.receiver.Dropped(missed)
	}
	in.deliver(got.messages, p.dialed, p.receiver)
	return got
}

func (p *packets) Send(to Peer, datagrams [][]byte) (sent Sent) {
	out, _ := outboxes.Get().(*outbox)
	defer outboxes.Put(out)
	p.use(func(fd int) {
		for len(datagrams) > 0 {
			done, errno := out.send(fd, to, datagrams, int(p.maxSegment.Load()))
			if trainRefused(errno) {
				// Offloads depend on the route. If the same datagrams go singly,
				// trains of this size or larger are not tried again.
				if done, errno = out.send(fd, to, datagrams, 0); errno == 0 {
					p.maxSegment.Store(int32(len(datagrams[0]) - 1))
				}
			}
			if errno == unix.EAGAIN {
				return // the interface is behind, and waiting would hold up other flows
			}
			sent.Datagrams += done.Datagrams
			sent.Bytes += done.Bytes
			datagrams = datagrams[max(1, done.Datagrams):]
		}
	})
	return sent
}

func trainRefused(errno unix.Errno) bool {
	return errno == unix.EIO || errno == unix.EMSGSIZE || errno == unix.EINVAL
}
