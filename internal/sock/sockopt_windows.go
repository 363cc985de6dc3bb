package sock

import (
	"math"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// limitUnsent does nothing, because Windows has no TCP_NOTSENT_LOWAT.
func limitUnsent(uintptr) {}

// awaitReadable blocks until a read would not block. After the callback first returns false, package
// net waits in a zero-byte read and then calls the callback again.
func awaitReadable(raw syscall.RawConn) error {
	calls := 0
	return raw.Read(func(uintptr) bool {
		calls++
		return calls > 1
	})
}

// pendingError returns SO_ERROR, the error that the next read or write would return.
func pendingError(fd uintptr) error {
	const soError = 0x1007
	if errno, err := windows.GetsockoptInt(windows.Handle(fd), windows.SOL_SOCKET, soError); err == nil && errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}

// disconnected always reports false. Its caller uses it to detect a reset that a read has missed, and
// on Windows a reset fails every later read.
func disconnected(uintptr) bool { return false }

// hasFailed reports whether the connection has been reset.
func hasFailed(fd uintptr) bool { return pendingError(fd) != nil || tcpInfo(fd).state == stateClosed }

// These are values of TCPSTATE in mstcpip.h.
const (
	stateClosed    = 0
	stateCloseWait = 7
	stateUnknown   = math.MaxUint32
)

// connectionInfo is the struct TCP_INFO_v0, with only the needed fields named.
type connectionInfo struct {
	state         uint32
	_             [24]byte
	bytesInFlight uint32
	_             [56]byte
}

func tcpInfo(fd uintptr) connectionInfo {
	const sioTCPInfo = windows.IOC_INOUT | windows.IOC_VENDOR | 39
	var version, size uint32
	info := connectionInfo{state: stateUnknown}
	_ = windows.WSAIoctl(windows.Handle(fd), sioTCPInfo, &bytesOf(&version)[0], uint32(unsafe.Sizeof(version)),
		&bytesOf(&info)[0], uint32(unsafe.Sizeof(info)), &size, nil, 0) // On failure, the state stays stateUnknown.
	return info
}

// finAtRisk reports whether the peer's FIN has arrived. After a later reset, Windows would discard the
// unread data.
func finAtRisk(fd uintptr) bool { return tcpInfo(fd).state == stateCloseWait }

// unacked returns the number of bytes in flight. Windows does not report the bytes that are still
// unsent.
func unacked(fd uintptr) int { return int(tcpInfo(fd).bytesInFlight) }

// duplicate returns nil. Its caller wants to keep a socket's unread data after a reset, but on Windows
// a reset discards that data.
func duplicate(uintptr) *os.File { return nil }

// DescriptorLimit returns a very large number, because Windows has no limit like RLIMIT_NOFILE.
func DescriptorLimit() int { return math.MaxInt32 }
