package sock

import (
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// A rawConn implements [Conn] with a descriptor that is not registered with Go's poller. Using package
// net would cost about thirty more system calls for each relayed connection.
type rawConn struct {
	fd     int
	remote netip.AddrPort
	// failure is set if the connection was reset before the dial returned.
	failure Failure
}

// setStreamOptions sets the options that every TCP connection has. SO_LINGER with a timeout of zero
// makes close send a reset, even when the kernel closes the socket of a killed process.
func setStreamOptions(fd int) {
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, int32(1))
	limitUnsent(uintptr(fd))
	setOption(fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{Onoff: 1})
}

// enableKeepAlive turns on TCP keep-alive with the defaults of package net, which detect a dead peer
// on an idle connection within 150 s.
func enableKeepAlive(fd int) {
	setOption(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, int32(1))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int32(15))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int32(15))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, int32(9))
}

func (c rawConn) Remote() netip.AddrPort { return c.remote }
func (c rawConn) Local() netip.AddrPort  { return Unmapped(localAddress(c.fd)) }
func (c rawConn) Failed() bool           { return hasFailed(uintptr(c.fd)) }

func (c rawConn) Net() (*net.TCPConn, error) {
	file := os.NewFile(uintptr(c.fd), "tcp")
	defer file.Close()
	return fileConn(file)
}

func (c rawConn) Close(clean bool) {
	if clean {
		setOption(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{})
	}
	closeFD(c.fd)
}
