package sock

import (
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Headers and data are both padded to the size of a pointer.
const (
	controlAlign = int(unsafe.Sizeof(uintptr(0)))
	headerSize   = int(unsafe.Sizeof(windows.WSACMSGHDR{}))
)

func padded(n int) int { return (n + controlAlign - 1) &^ (controlAlign - 1) }

func enablePacketInfo(fd uintptr, ipv6 bool) error {
	// A dual-stack socket needs this too, and one for IPv6 alone refuses it.
	err := windows.SetsockoptInt(windows.Handle(fd), windows.IPPROTO_IP, windows.IP_PKTINFO, 1)
	if ipv6 {
		err = windows.SetsockoptInt(windows.Handle(fd), windows.IPPROTO_IPV6, windows.IPV6_PKTINFO, 1)
	}
	return os.NewSyscallError("setsockopt", err)
}

// parseControl returns the address to answer from, if there is a choice, and the
// size of a train's segments, if it is one.
func parseControl(messages []byte) (local netip.Addr, segment int) {
	for len(messages) >= headerSize {
		var header windows.WSACMSGHDR
		copy(bytesOf(&header), messages)
		size := int(header.Len)
		if size < headerSize || size > len(messages) {
			break
		}
		var addr netip.Addr
		switch data := messages[headerSize:size]; {
		case header.Level == windows.IPPROTO_IP && header.Type == windows.IP_PKTINFO && len(data) >= 4:
			addr = netip.AddrFrom4([4]byte(data))
		case header.Level == windows.IPPROTO_IPV6 && header.Type == windows.IPV6_PKTINFO && len(data) >= 16:
			addr = netip.AddrFrom16([16]byte(data)).Unmap()
		}
		if addr.IsGlobalUnicast() || addr.IsLoopback() {
			local = addr
		}
		messages = messages[min(padded(size), len(messages)):]
	}
	return local, 0
}

// appendSource adds the message that sends from local, if that is set.
func appendSource(messages []byte, local netip.Addr) []byte {
	var header windows.WSACMSGHDR
	var data []byte
	switch {
	case local.Is4():
		header.Level, header.Type = windows.IPPROTO_IP, windows.IP_PKTINFO
		data = bytesOf(&windows.IN_PKTINFO{Addr: local.As4()})
	case local.Is6():
		header.Level, header.Type = windows.IPPROTO_IPV6, windows.IPV6_PKTINFO
		data = bytesOf(&windows.IN6_PKTINFO{Addr: local.As16()})
	default:
		return messages
	}
	header.Len = uintptr(headerSize + len(data))
	messages = append(append(messages, bytesOf(&header)...), data...)
	return append(messages, make([]byte, padded(len(data))-len(data))...)
}
