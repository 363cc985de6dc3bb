package sock

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// A rawConn is a descriptor that Go's poller has never seen. Package net would take
// some thirty system calls more for each pair.
type rawConn struct {
	fd     int
	remote netip.AddrPort
}

// prepare sets what every stream has. An accepted socket has it from its door.
func prepare(fd int) {
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, int32(1))
	limitUnsent(uintptr(fd))
	setOption(fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{Onoff: 1})
}

func (n *native) ConnectAtOnce(to netip.AddrPort) (Conn, error) {
	var address sockaddr
	size := address.set(to)
	fd, err := unix.Socket(int(address.Family), unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil // a dial will report it
	}
	prepare(fd)
	// The kernel runs a local handshake within the call, though it says that it has only begun.
	if errno := connect(fd, &address, size); errno != 0 && errno != unix.EINPROGRESS {
		closeFD(fd)
		return nil, nil
	}
	c, state := rawConn{fd, to}, tcpState(fd)
	made := state != unix.BPF_TCP_SYN_SENT && (state != unix.BPF_TCP_CLOSE || queued(uintptr(fd), unix.SIOCINQ) > 0)
	// If nothing listens on a port, a socket that is given that port connects to itself.
	if made && c.Local() != Unmapped(to) {
		return c, nil
	}
	defer closeFD(fd)
	if err := pendingError(uintptr(fd)); errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
		return nil, os.NewSyscallError("connect", err)
	}
	return nil, nil
}

// descriptor takes c over.
func descriptor(c Conn) (int, error) {
	if raw, ok := c.(rawConn); ok {
		return raw.fd, nil
	}
	conn, _ := c.Net() // it is package net's
	fd, err := takeOver(conn)
	if err == nil {
		limitUnsent(uintptr(fd))
	}
	return fd, err
}

func (c rawConn) Remote() netip.AddrPort { return c.remote }
func (c rawConn) Local() netip.AddrPort  { return Unmapped(localAddress(c.fd)) }
func (c rawConn) Failed() bool           { return pendingError(uintptr(c.fd)) != nil }

func (c rawConn) Net() (*net.TCPConn, error) {
	file := os.NewFile(uintptr(c.fd), "tcp")
	defer file.Close()
	conn, err := net.FileConn(file)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

func (c rawConn) Close(clean bool) {
	if clean {
		setOption(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{})
	}
	closeFD(c.fd)
}
