package sock

import (
	"math"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

func limitUnsent(uintptr) {}

// awaitReadable returns when a read would not wait. Between the two calls of
// the function, package net waits in a read of no bytes.
func awaitReadable(raw syscall.RawConn) error {
	calls := 0
	return raw.Read(func(uintptr) bool {
		calls++
		return calls > 1
	})
}

// pendingError returns the error that the next read or write would have.
func pendingError(fd uintptr) error {
	const soError = 0x1007
	if errno, err := windows.GetsockoptInt(windows.Handle(fd), windows.SOL_SOCKET, soError); err == nil && errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}

// disconnected need not be known: here a reset fails every later read.
func disconnected(uintptr) bool { return false }

func failed(fd uintptr) bool { return pendingError(fd) != nil || tcpInfo(fd).state == stateClosed }

// These are values of TCPSTATE in mstcpip.h.
const (
	stateClosed    = 0
	stateCloseWait = 7
	stateUnknown   = math.MaxUint32
)

// connectionInfo is TCP_INFO_v0.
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
		&bytesOf(&info)[0], uint32(unsafe.Sizeof(info)), &size, nil, 0) // a failure leaves it as it is
	return info
}

func finAtRisk(fd uintptr) bool { return tcpInfo(fd).state == stateCloseWait }

// unsent returns the bytes in flight. Windows does not tell what waits behind them.
func unsent(fd uintptr) int { return int(tcpInfo(fd).bytesInFlight) }

// DescriptorLimit returns how many descriptors the process may have open.
func DescriptorLimit() int { return math.MaxInt32 }
