package main

import (
	"errors"
	"net"
	"syscall"
)

// useTrains has the kernel cut from's writes into datagrams of size bytes, and
// join what to reads.
func useTrains(from, to *net.UDPConn, size int) error {
	const udpSegment, udpGRO = 103, 104
	return errors.Join(setOption(from, udpSegment, size), setOption(to, udpGRO, 1))
}

func setOption(c *net.UDPConn, option, value int) (err error) {
	raw, _ := c.SyscallConn() // fails only for the zero conn
	closed := raw.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_UDP, option, value) })
	return errors.Join(closed, err)
}
