package sock

import (
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/buffer"
)

// maxPollers bounds the number of epoll loops. Eight of them can move all the data that one shaper can
// grant.
const maxPollers = 8

// A nativeNetwork implements [Network] with epoll.
type nativeNetwork struct {
	fast    FastPaths
	pipes   pipePool
	pollers []*poller
	next    atomic.Uint32
	// forTLS serves TLS connections, because package tls needs blocking reads and writes.
	forTLS portableNetwork
}

func newNativeNetwork(fast FastPaths, memory buffer.Budget) (Network, error) {
	n := &nativeNetwork{fast: fast}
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

// poller picks the poller for a new socket or alarm, by round robin.
func (n *nativeNetwork) poller() *poller { return n.pollers[n.next.Add(1)%uint32(len(n.pollers))] }

func (n *nativeNetwork) Stream(c Conn, waker Waker, sibling Stream) (_ Stream, err error) {
	var raw rawConn
	switch c := c.(type) {
	case rawConn:
		raw = c
	case netConn:
		raw = rawConn{remote: c.Remote(), failure: c.failure}
		if raw.fd, err = detachFD(c.conn); err != nil {
			return nil, err
		}
		limitUnsent(uintptr(raw.fd))
	default:
		return n.forTLS.Stream(c, waker, nil)
	}
	// Siblings are served by one goroutine at a time, so a second poller would gain nothing.
	if sibling, ok := sibling.(*stream); ok {
		return newStream(n, sibling.poller, raw, waker)
	}
	return newStream(n, n.poller(), raw, waker)
}

func (n *nativeNetwork) NewAlarm(waker Waker) Alarm { return n.poller().timers.newAlarm(waker) }

// Descriptors counts an epoll instance and a timerfd for each poller, and both ends of each pipe.
func (n *nativeNetwork) Descriptors() int { return 2*len(n.pollers) + 2*n.pipes.limit }

func (n *nativeNetwork) Close() {
	n.forTLS.Close()
	for _, p := range n.pollers {
		p.close()
	}
}

// detachFD duplicates the descriptor of c and closes c. The socket stays open, and Go's poller no
// longer watches it.
func detachFD(c closableConn) (fd int, err error) {
	defer c.Close()
	dup := func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }
	if err := control(c, dup); err != nil {
		return 0, err
	}
	return fd, os.NewSyscallError("fcntl", err)
}

// A closableConn is a connection or a listener of package net.
type closableConn interface {
	syscall.Conn
	Close() error
}
