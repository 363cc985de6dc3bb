package sock

import (
	"net"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// packets is a UDP socket on a poller. Its events are level-triggered, so it
// reads one batch at a time, in turn with the poller's other sockets.
type packets struct {
	network *native
	poller  *poller
	dialed  bool

	// life is held for reading around each use of fd, so that the number is not
	// closed and given to another socket meanwhile.
	life sync.RWMutex
	fd   int // -1 once closed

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
	p := &packets{network: n, poller: n.poller(), fd: fd, dialed: dialed}
	// A kernel without the option would send a train as one datagram.
	if n.fast&GSO != 0 && unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil {
		p.maxSegment.Store(maxTrainBytes)
	}
	return p
}

// use calls f with the descriptor, unless it is closed.
func (p *packets) use(f func(fd int)) {
	p.life.RLock()
	defer p.life.RUnlock()
	if p.fd >= 0 {
		f(p.fd)
	}
}

func (p *packets) Start(r Receiver) error {
	err := net.ErrClosed
	p.receiver = r
	p.use(func(fd int) { err = p.poller.add(fd, p, unix.EPOLLIN) })
	return err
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
		got, errno = in.fill(fd)
		missed = p.drops.news(uintptr(fd))
	})
	if errno != 0 && isRefusal(errno) {
		p.receiver.Refused(os.NewSyscallError("recvmmsg", errno))
	}
	if missed > 0 {
		p.receiver.Missed(missed)
	}
	in.deliver(got.messages, p.dialed, p.receiver)
	return got
}

// watch turns the socket's events on or off.
func (p *packets) watch(events uint32) { p.use(func(fd int) { p.poller.change(fd, events) }) }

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

func (p *packets) Close() {
	p.life.Lock()
	defer p.life.Unlock()
	if p.fd >= 0 {
		p.poller.drop(p.fd)
		p.fd = -1
	}
}
