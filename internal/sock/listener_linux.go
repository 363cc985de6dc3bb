package sock

import (
	"net/netip"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxAccepts is the most connections accepted for one epoll event, so that a busy listener does not
// starve the poller's other sockets.
const maxAccepts = 16

// A listener implements [Listener] with a socket that is registered with a poller.
type listener struct {
	sharedFD
	alarm    *alarm // Ends the pause after a failed accept.
	loopback bool
	current  atomic.Int32 // The Quantum of the Sizing that was last applied.

	// After Start, only the poller's goroutine uses the remaining fields.
	handler AcceptHandler
	backoff backoff
	// inherits is true if accepted sockets inherit the listener's options. It is valid once probed is
	// true.
	probed, inherits bool
}

func (n *nativeNetwork) ListenTCP(at netip.AddrPort) (Listener, netip.AddrPort, error) {
	tcp, at, err := listenTCP(at, func(fd uintptr) { setListenerOptions(int(fd)) })
	if err != nil {
		return nil, at, err
	}
	fd, err := detachFD(tcp)
	if err != nil {
		return nil, at, err
	}
	l := &listener{sharedFD: sharedFD{poller: n.poller(), fd: fd}, loopback: at.Addr().IsLoopback()}
	l.alarm = l.poller.timers.newAlarm(l)
	return l, at, nil
}

func setListenerOptions(fd int) {
	setStreamOptions(fd)
	enableKeepAlive(fd)
}

func (l *listener) Start(h AcceptHandler) error {
	l.handler = h
	return l.start(l)
}

func (l *listener) handleEvents(uint32) {
	for range maxAccepts {
		var c rawConn
		errno := unix.EAGAIN // The loop ends if the listener is closed.
		l.withFD(func(fd int) { c.fd, c.remote, errno = accept(fd) })
		switch errno {
		case 0:
			l.backoff = 0
			l.prepareAccepted(c.fd)
			l.handler.Accept(c)
		case unix.EAGAIN:
			return
		case unix.EINTR, unix.ECONNABORTED:
		default:
			l.handler.Failed(os.NewSyscallError("accept", errno))
			l.setInterest(0)
			l.alarm.Within(l.backoff.next())
			return
		}
	}
}

// Wake resumes accepting when the pause after a failed accept is over.
func (l *listener) Wake() { l.setInterest(unix.EPOLLIN) }

func (l *listener) SetSizing(t Sizing) {
	if l.current.Swap(t.Quantum) != t.Quantum {
		l.withFD(func(fd int) { sizeListener(uintptr(fd), t, l.loopback) })
	}
}

// prepareAccepted sets the options of an accepted socket, unless the socket has inherited them from
// the listener. Sockets inherit options on Linux but not under gVisor, so SO_LINGER is checked on the
// first connection.
func (l *listener) prepareAccepted(fd int) {
	if !l.probed {
		linger, err := unix.GetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER)
		l.probed, l.inherits = true, err == nil && linger.Onoff != 0
	}
	if !l.inherits {
		setListenerOptions(fd)
	}
}
