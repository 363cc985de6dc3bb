package sock

import (
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

const (
	maxAccepts = 16 // before other sockets have a turn
	// Linux sizes a send buffer by the power of two that holds a segment and 640 bytes.
	// With smaller segments than these, a sender makes up for it in their number.
	smallSegment = 7500
)

// A door is a listening socket on a poller.
type door struct {
	guarded
	alarm *alarm

	// The poller's own.
	greeter Greeter
	pause   backoff
}

func (n *native) Open(at netip.AddrPort) (Door, netip.AddrPort, error) {
	l, at, err := listenTCP(at, func(fd uintptr) { prepareDoor(int(fd)) })
	if err != nil {
		return nil, at, err
	}
	fd, err := takeOver(l)
	if err != nil {
		return nil, at, err
	}
	d := &door{guarded: guarded{poller: n.poller(), fd: fd}}
	d.alarm = d.poller.clock.newAlarm(d)
	return d, at, nil
}

func prepareDoor(fd int) {
	prepare(fd)
	// As in package net: a peer that has vanished is noticed within three minutes.
	setOption(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, int32(1))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int32(15))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int32(15))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, int32(9))
}

func (d *door) Start(g Greeter) error {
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

func (d *door) LimitSegments(limited bool) {
	var size int32
	if limited {
		size = smallSegment
	}
	d.use(func(fd int) { setOption(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, size) })
}
