//go:build linux || darwin

package sock

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent keeps the kernel from taking megabytes for a reader that is stuck.
// Data in flight does not count, so it costs a long path no speed.
const maxUnsent = 512 << 10

// awaitReadable returns when a read would not wait. It takes no buffer, and
// leaves any error in the socket.
func awaitReadable(raw syscall.RawConn) error {
	return raw.Read(func(fd uintptr) bool {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n > 0 || err != nil
	})
}

// pendingError takes the error that the next read or write would have had.
func pendingError(fd uintptr) error {
	if errno, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); err == nil && errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}

func disconnected(fd uintptr) bool {
	_, err := unix.Getpeername(int(fd))
	return err != nil
}

// failed reports whether an open connection has been reset, and leaves its error in the socket.
func failed(fd uintptr) bool { return disconnected(fd) }

// DescriptorLimit returns how many descriptors the process may have open.
func DescriptorLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
