package sock

import (
	"encoding/binary"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// The header and the data of a control message are both padded to the size of a pointer.
const (
	controlAlign = int(unsafe.Sizeof(uintptr(0)))
	headerSize   = int(unsafe.Sizeof(windows.WSACMSGHDR{}))
)

func padded(n int) int { return (n + controlAlign - 1) &^ (controlAlign - 1) }

// enablePacketInfo makes the socket report the destination address of each datagram.
func enablePacketInfo(fd uintptr, ipv6 bool) error {
	// A dual-stack socket also needs IP_PKTINFO. An IPv6-only socket rejects it, so that error is
	// ignored.
	err := windows.SetsockoptInt(windows.Handle(fd), windows.IPPROTO_IP, windows.IP_PKTINFO, 1)
	if ipv6 {
		err = windows.SetsockoptInt(windows.Handle(fd), windows.IPPROTO_IPV6, windows.IPV6_PKTINFO, 1)
	}
	return os.NewSyscallError("setsockopt", err)
}

// Hop limits are neither read nor set on Windows.
func enableRecvHopLimit(uintptr)     {}
func setHopLimit(uintptr, bool, int) {}

// enableICMPErrors makes a read fail after an ICMP "port unreachable". Package net turns that behavior
// off.
func enableICMPErrors(fd uintptr) {
	enable, size := uint32(1), uint32(0)
	_ = windows.WSAIoctl(windows.Handle(fd), windows.SIO_UDP_CONNRESET, &bytesOf(&enable)[0], uint32(unsafe.Sizeof(enable)),
		nil, 0, &size, nil, 0) // If the call fails, a dead upstream is detected only by the lack of replies.
}

// parseControl decodes the control messages of a received datagram.
func parseControl(messages []byte) (info packetInfo) {
	for len(messages) >= headerSize {
		var header windows.WSACMSGHDR
		copy(bytesOf(&header), messages)
		size := int(header.Len)
		if size < headerSize || size > len(messages) {
			break
		}
		switch data := messages[headerSize:size]; {
		case header.Level == windows.IPPROTO_IP && header.Type == windows.IP_PKTINFO && len(data) >= 4:
			info.local = replyAddress(netip.AddrFrom4([4]byte(data)), 0)
		case header.Level == windows.IPPROTO_IPV6 && header.Type == windows.IPV6_PKTINFO && len(data) >= 20:
			info.local = replyAddress(netip.AddrFrom16([16]byte(data)), binary.NativeEndian.Uint32(data[16:]))
		}
		messages = messages[min(padded(size), len(messages)):]
	}
	return info
}

// appendSource appends the control message that sets a datagram's source address to local. It appends
// nothing if local is the zero address.
func appendSource(messages []byte, local netip.Addr) []byte {
	var header windows.WSACMSGHDR
	var data []byte
	switch {
	case local.Is4():
		header.Level, header.Type = windows.IPPROTO_IP, windows.IP_PKTINFO
		data = bytesOf(&windows.IN_PKTINFO{Addr: local.As4()})
	case local.Is6():
		header.Level, header.Type = windows.IPPROTO_IPV6, windows.IPV6_PKTINFO
		data = bytesOf(&windows.IN6_PKTINFO{Addr: local.As16(), Ifindex: interfaceOf(local)})
	default:
		return messages
	}
	header.Len = uintptr(headerSize + len(data))
	messages = append(append(messages, bytesOf(&header)...), data...)
	return append(messages, make([]byte, padded(len(data))-len(data))...)
}
