package main

import (
	"errors"
	"net"
	"syscall"
)

// enableGSO sets UDP_SEGMENT on the sender, so that the kernel splits each write into datagrams of
// size bytes. It sets UDP_GRO on the receiver, so that one read returns a whole GSO batch.
func enableGSO(sender, receiver *net.UDPConn, size int) error {
	const udpSegment, udpGRO = 103, 104
	return errors.Join(setOption(sender, udpSegment, size), setOption(receiver, udpGRO, 1))
}

func setOption(c *net.UDPConn, option, value int) (err error) {
	raw, _ := c.SyscallConn() // SyscallConn fails only for a zero value.
	closed := raw.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_UDP, option, value) })
	return errors.Join(closed, err)
}
