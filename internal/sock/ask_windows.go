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

// unsent returns the bytes in flight, from SIO_TCP_INFO. Windows does not tell
// what waits behind them.
func unsent(fd uintptr) int {
	const sioTCPInfo = windows.IOC_INOUT | windows.IOC_VENDOR | 39
	var version, size uint32
	var info struct { // TCP_INFO_v0
		_             [28]byte
		bytesInFlight uint32
		_             [56]byte
	}
	_ = windows.WSAIoctl(windows.Handle(fd), sioTCPInfo, &bytesOf(&version)[0], uint32(unsafe.Sizeof(version)),
		&bytesOf(&info)[0], uint32(unsafe.Sizeof(info)), &size, nil, 0) // a failure leaves zero
	return int(info.bytesInFlight)
}

// DescriptorLimit returns how many descriptors the process may have open.
func DescriptorLimit() int { return math.MaxInt32 }
