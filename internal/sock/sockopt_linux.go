package sock

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// unacked returns the number of bytes in the send buffer, whether they have been sent or not.
func unacked(fd uintptr) int { return queueLength(fd, unix.SIOCOUTQ) }

// limitUnsent sets TCP_NOTSENT_LOWAT to maxUnsent.
func limitUnsent(fd uintptr) {
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, int32(maxUnsent))
}

// finAtRisk is always false on Linux, which keeps unread data after a reset, and reports a reset that
// follows a FIN as EPIPE.
func finAtRisk(uintptr) bool { return false }

// queueLength returns the result of the ioctl SIOCINQ or SIOCOUTQ.
func queueLength(fd, request uintptr) int {
	var n int32
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&n))) // On failure, the result stays zero.
	return int(n)
}

// kernelDrops returns the cumulative number of messages that the socket has dropped, from SO_MEMINFO.
// SO_RXQ_OVFL reports the same count, but only with the next datagram, which may never arrive.
func kernelDrops(fd uintptr) uint32 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0) // On failure, the result stays zero.
	return info[unix.SK_MEMINFO_DROPS]
}

// LocalPorts returns the size of the ephemeral port range, from which outgoing sockets get their
// ports.
func LocalPorts() int {
	low, high := 32768, 60999 // Linux's default applies if /proc cannot be read.
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &low, &high)
	}
	return high - low + 1
}
