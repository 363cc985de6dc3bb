package sock

import "golang.org/x/sys/windows"

// Overlapped I/O reports some failures with a general Windows error code instead of the Winsock code.
var (
	refused      = errorSet{windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED}
	reset        = errorSet{windows.WSAECONNRESET, windows.ERROR_NETNAME_DELETED}
	brokenPipe   = errorSet{} // Windows reports a reset after a FIN like any other reset.
	unresponsive = errorSet{windows.WSAETIMEDOUT, windows.WSAENETRESET, windows.WSAEHOSTUNREACH, windows.WSAENETUNREACH, windows.ERROR_SEM_TIMEOUT}
	addressInUse = errorSet{windows.WSAEADDRINUSE}
	tooLarge     = errorSet{windows.WSAEMSGSIZE, windows.ERROR_MORE_DATA}
	tryAgain     = errorSet{windows.WSAEWOULDBLOCK, windows.WSAEINTR}
	shortage     = errorSet{windows.WSAEMFILE, windows.WSAENOBUFS, windows.ERROR_NOT_ENOUGH_MEMORY}
)
