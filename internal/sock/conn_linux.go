package sock

import (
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
	fault  Failure // that its handshake has already met
}

// prepare sets what every stream has.
func prepare(fd int) {
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, int32(1))
	limitUnsent(uintptr(fd))
	setOption(fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{Onoff: 1})
}

// keepAlive has a peer that vanishes from an idle connection noticed within 150 s, as in package net.
func keepAlive(fd int) {
	setOption(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, int32(1))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int32(15))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int32(15))
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, int32(9))
}

// raw takes over a connection of package net.
func (c netConn) raw() (rawConn, error) {
	remote := c.Remote()
	fd, err := takeOver(c.conn)
	if err == nil {
		limitUnsent(uintptr(fd))
	}
	return rawConn{fd, remote, c.fault}, err
}

func (c rawConn) Remote() netip.AddrPort { return c.remote }
func (c rawConn) Local() netip.AddrPort  { return Unmapped(localAddress(c.fd)) }
func (c rawConn) Failed() bool           { return failed(uintptr(c.fd)) }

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
