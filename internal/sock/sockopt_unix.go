//go:build linux || darwin

package sock

import (
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent is the value of TCP_NOTSENT_LOWAT. It keeps the kernel from buffering megabytes for a peer
// that has stopped reading. Data in flight does not count, so the limit does not slow a path with a
// long round trip.
const maxUnsent = 512 << 10

// awaitReadable blocks until a read would not block. It needs no buffer, and does not consume a
// pending error.
func awaitReadable(raw syscall.RawConn) error {
	return raw.Read(func(fd uintptr) bool {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n > 0 || err != nil
	})
}

// pendingError returns and clears SO_ERROR, the error that the next read or write would have returned.
func pendingError(fd uintptr) error {
	if errno, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); err == nil && errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}

// disconnected reports whether the connection has ended in both directions, which makes getpeername
// fail.
func disconnected(fd uintptr) bool {
	_, err := unix.Getpeername(int(fd))
	return err != nil
}

// hasFailed reports whether a connection that this process has not shut down has been reset. It does
// not consume the pending error.
func hasFailed(fd uintptr) bool { return disconnected(fd) }

// duplicate returns a second descriptor for a socket, or nil if the process cannot open another.
func duplicate(fd uintptr) *os.File {
	dup, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(dup), "tcp")
}

// DescriptorLimit returns the number of file descriptors that the process may have open.
func DescriptorLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
