package sock

import (
	"context"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// A handshake is a socket on which connect has been called.
type handshake struct {
	network *native
	conn    rawConn
	ended   bool
	err     error
	events  chan struct{}
}

func (n *native) DialTCP(to netip.AddrPort, t Throttle) Handshake {
	h := &handshake{network: n, conn: rawConn{fd: -1, remote: to}}
	var address sockaddr
	size := address.set(to)
	fd, err := unix.Socket(int(address.Family), unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		h.ended, h.err = true, os.NewSyscallError("socket", err)
		return h
	}
	h.conn.fd = fd
	prepare(fd)
	if !to.Addr().IsLoopback() { // a peer on this host cannot vanish
		keepAlive(fd)
	}
	if t > 0 {
		throttle(uintptr(fd), t, to.Addr().IsLoopback())
	}
	if errno := connect(fd, &address, size); errno != 0 && errno != unix.EINPROGRESS {
		h.end(errno)
	}
	return h
}

// Connected is usually true at once for a peer on this host, or across a veth: the kernel
// runs such a handshake within the call to connect.
func (h *handshake) Connected() bool {
	if !h.ended {
		switch events := pollEvents(h.conn.fd, unix.POLLOUT); {
		case events&(unix.POLLERR|unix.POLLHUP) != 0:
			h.end(pendingError(uintptr(h.conn.fd)))
		case events != 0:
			h.end(nil)
		}
	}
	return h.ended && h.err == nil
}

func (h *handshake) end(err error) {
	h.ended = true
	switch {
	case wasConnected(err):
		h.conn.fault = faultOf(err)
	case err != nil:
		h.err = os.NewSyscallError("connect", err)
	case h.conn.Local() == Unmapped(h.conn.remote):
		// If nothing listens on a port, a socket that is given that port connects to itself.
		h.err = os.NewSyscallError("connect", unix.ECONNREFUSED)
	}
}

func (h *handshake) Wait(ctx context.Context) (Conn, error) {
	if !h.Connected() && !h.ended {
		h.await(ctx)
	}
	if h.err == nil {
		return h.conn, nil
	}
	if h.conn.fd >= 0 {
		h.conn.Close(false)
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(h.conn.remote), Err: h.err}
}

func (h *handshake) await(ctx context.Context) {
	p := h.network.poller()
	h.events = make(chan struct{}, 1)
	defer p.remove(h.conn.fd)
	if h.err = p.add(h.conn.fd, h, unix.EPOLLOUT|unix.EPOLLET); h.err != nil {
		return
	}
	for !h.ended {
		select {
		case <-h.events:
			h.Connected()
		case <-ctx.Done():
			h.ended, h.err = true, context.Cause(ctx)
		}
	}
}

func (h *handshake) ready(uint32) {
	select {
	case h.events <- struct{}{}:
	default:
	}
}
