package sock

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func unsent(fd uintptr) int { return queued(fd, unix.SIOCOUTQ) }

func limitUnsent(fd uintptr) {
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, int32(maxUnsent))
}

// finAtRisk is false on Linux, which keeps unread data after a reset, and reports a reset
// after a FIN as EPIPE.
func finAtRisk(uintptr) bool { return false }

// queued asks a socket for the length of one of its queues.
func queued(fd, which uintptr) int {
	var n int32
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, fd, which, uintptr(unsafe.Pointer(&n))) // a failure leaves zero
	return int(n)
}

// kernelDrops returns how often a socket has had no room. SO_RXQ_OVFL has the
// same count, but only with the next datagram, which may never come.
func kernelDrops(fd uintptr) uint32 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0) // a failure leaves zero
	return info[unix.SK_MEMINFO_DROPS]
}

// LocalPorts returns how many ports the system picks from for outgoing sockets.
func LocalPorts() int {
	low, high := 32768, 60999 // the default, for a system without /proc
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &low, &high)
	}
	return high - low + 1
}
