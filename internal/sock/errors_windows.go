package sock

import "golang.org/x/sys/windows"

// Overlapped calls report some failures by a general Windows error in place of Winsock's.
var (
	refused      = errorSet{windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED}
	reset        = errorSet{windows.WSAECONNRESET, windows.ERROR_NETNAME_DELETED}
	brokenPipe   = errorSet{} // Windows reports every reset alike
	unresponsive = errorSet{windows.WSAETIMEDOUT, windows.WSAENETRESET, windows.WSAEHOSTUNREACH, windows.WSAENETUNREACH, windows.ERROR_SEM_TIMEOUT}
	addressInUse = errorSet{windows.WSAEADDRINUSE}
	tooLarge     = errorSet{windows.WSAEMSGSIZE, windows.ERROR_MORE_DATA}
	tryAgain     = errorSet{windows.WSAEWOULDBLOCK, windows.WSAEINTR}
	shortage     = errorSet{windows.WSAEMFILE, windows.WSAENOBUFS, windows.ERROR_NOT_ENOUGH_MEMORY}
)
