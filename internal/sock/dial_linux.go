package sock

import (
	"context"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// A handshake implements [Handshake] with a non-blocking connect.
type handshake struct {
	network *nativeNetwork
	conn    rawConn
	ended   bool
	err     error
	events  chan struct{}
}

func (n *nativeNetwork) DialTCP(to netip.AddrPort, t Sizing) Handshake {
	fd, err := newSocket(to, unix.SOCK_STREAM)
	if err != nil {
		return &handshake{conn: rawConn{fd: -1, remote: to}, ended: true, err: err}
	}
	h := &handshake{network: n, conn: rawConn{fd: fd, remote: to}}
	setStreamOptions(fd)
	if !to.Addr().IsLoopback() { // A peer on this host cannot disappear without a FIN or a reset.
		enableKeepAlive(fd)
	}
	sizeSocket(uintptr(fd), t, to.Addr().IsLoopback())
	if errno := connect(fd, to); errno != 0 && errno != unix.EINPROGRESS {
		h.end(errno)
	}
	return h
}

// Connected polls the socket. For a peer on this host or across a veth pair it is usually true at
// once, because the kernel completes such a handshake inside the connect call.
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

// end records the result of connect.
func (h *handshake) end(err error) {
	h.ended = true
	switch {
	case wasConnected(err):
		h.conn.failure = failureOf(err)
	case err != nil:
		h.err = os.NewSyscallError("connect", err)
	case h.conn.Local() == Unmapped(h.conn.remote):
		// This is a TCP self-connect: nothing listens on the port, and the kernel picked that same
		// port as the source port.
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

// await registers the socket with a poller, and blocks until the handshake ends or ctx is done.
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

func (h *handshake) handleEvents(uint32) {
	select {
	case h.events <- struct{}{}:
	default:
	}
}
