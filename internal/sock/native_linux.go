package sock

import (
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/buffer"
)

// maxPollers is enough for what one scheduler can grant.
const maxPollers = 8

// native is the network of Linux.
type native struct {
	fast    FastPaths
	pipes   pipePool
	pollers []*poller
	next    atomic.Uint32
	forTLS  portable // package tls needs reads and writes that wait
}

func newNative(fast FastPaths, memory buffer.Budget) (Network, error) {
	n := &native{fast: fast}
	n.pipes.memory, n.forTLS.memory = memory, memory
	if fast&Splice != 0 {
		n.pipes.limit = min(maxPipes, DescriptorLimit()/64)
	}
	for range min(runtime.GOMAXPROCS(0), maxPollers) {
		p, err := newPoller()
		if err != nil {
			n.Close()
			return nil, err
		}
		n.pollers = append(n.pollers, p)
	}
	return n, nil
}

func (n *native) poller() *poller { return n.pollers[n.next.Add(1)%uint32(len(n.pollers))] }

func (n *native) Stream(c Conn, waker Waker, sibling Stream) (_ Stream, err error) {
	var raw rawConn
	switch c := c.(type) {
	case rawConn:
		raw = c
	case netConn:
		if raw, err = c.raw(); err != nil {
			return nil, err
		}
	default:
		return n.forTLS.Stream(c, waker, nil)
	}
	if sibling, ok := sibling.(*stream); ok { // their owner serves one at a time
		return newStream(n, sibling.poller, raw, waker)
	}
	return newStream(n, n.poller(), raw, waker)
}

func (n *native) AdoptUDP(c *net.UDPConn) (PacketConn, error) {
	if err := askForPacketInfo(c); err != nil {
		_ = c.Close()
		return nil, err
	}
	fd, err := takeOver(c)
	if err != nil {
		return nil, err
	}
	return newPackets(n, fd, false), nil
}

func (n *native) DialUDP(to netip.AddrPort, hopLimit int) (PacketConn, error) {
	var address sockaddr
	size := address.set(to)
	fd, err := unix.Socket(int(address.Family), unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	setHopLimit(uintptr(fd), to.Addr().Is6(), hopLimit)
	if errno := connect(fd, &address, size); errno != 0 {
		closeFD(fd)
		return nil, os.NewSyscallError("connect", errno)
	}
	return newPackets(n, fd, true), nil
}

func (n *native) NewAlarm(waker Waker) Alarm { return n.poller().clock.newAlarm(waker) }

func (n *native) Descriptors() int { return 2*len(n.pollers) + 2*n.pipes.limit }

func (n *native) Close() {
	n.forTLS.Close()
	for _, p := range n.pollers {
		p.close()
	}
}

// takeOver closes c, and returns a descriptor for its socket that Go's poller
// does not watch.
func takeOver(c interface {
	syscall.Conn
	Close() error
},
) (fd int, err error) {
	defer c.Close()
	raw, _ := c.SyscallConn() // fails only for the zero conn
	if closed := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return 0, closed
	}
	return fd, os.NewSyscallError("fcntl", err)
}
