package sock

import (
	"net/netip"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const maxAccepts = 16 // before other sockets have a turn

// A door is a listening socket on a poller.
type door struct {
	guarded
	alarm     *alarm
	loopback  bool
	throttled atomic.Int32

	// The poller's own.
	greeter AcceptHandler
	pause   backoff
	// inherits says that accepted sockets have the door's options, once that is probed.
	probed, inherits bool
}

func (n *native) ListenTCP(at netip.AddrPort) (Listener, netip.AddrPort, error) {
	l, at, err := listenTCP(at, func(fd uintptr) { prepareDoor(int(fd)) })
	if err != nil {
		return nil, at, err
	}
	fd, err := takeOver(l)
	if err != nil {
		return nil, at, err
	}
	d := &door{guarded: guarded{poller: n.poller(), fd: fd}, loopback: at.Addr().IsLoopback()}
	d.alarm = d.poller.clock.newAlarm(d)
	return d, at, nil
}

func prepareDoor(fd int) {
	prepare(fd)
	keepAlive(fd)
}

func (d *door) Start(g AcceptHandler) error {
	d.greeter = g
	return d.start(d)
}

func (d *door) ready(uint32) {
	for range maxAccepts {
		c, errno := rawConn{}, unix.EAGAIN
		d.use(func(fd int) { c.fd, c.remote, errno = accept(fd) })
		switch errno {
		case 0:
			d.pause = 0
			d.prepareAccepted(c.fd)
			d.greeter.Accept(c)
		case unix.EAGAIN:
			return
		case unix.EINTR, unix.ECONNABORTED:
		default:
			d.greeter.Failed(os.NewSyscallError("accept", errno))
			d.watch(0)
			d.alarm.Within(d.pause.next())
			return
		}
	}
}

// Wake ends a pause.
func (d *door) Wake() { d.watch(unix.EPOLLIN) }

func (d *door) Throttle(t Throttle) {
	if d.throttled.Swap(int32(t)) != int32(t) {
		d.use(func(fd int) { throttle(uintptr(fd), t, d.loopback) })
	}
}

// prepareAccepted gives an accepted socket its options, unless it inherits them from the
// door. On Linux it does; under gVisor it does not. The first connection shows which.
func (d *door) prepareAccepted(fd int) {
	if !d.probed {
		linger, err := unix.GetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER)
		d.probed, d.inherits = true, err == nil && linger.Onoff != 0
	}
	if !d.inherits {
		prepareDoor(fd)
	}
}
