//go:build linux || darwin

package sock

import "golang.org/x/sys/unix"

var (
	refused      = errorSet{unix.ECONNREFUSED}
	reset        = errorSet{unix.ECONNRESET}
	brokenPipe   = errorSet{unix.EPIPE}
	unresponsive = errorSet{unix.ETIMEDOUT, unix.EHOSTUNREACH, unix.ENETUNREACH, unix.EHOSTDOWN}
	addressInUse = errorSet{unix.EADDRINUSE}
	tooLarge     = errorSet{unix.EMSGSIZE}
	tryAgain     = errorSet{unix.EAGAIN, unix.EINTR}
	shortage     = errorSet{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM, unix.EAGAIN}
)
