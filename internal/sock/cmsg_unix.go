//go:build linux || darwin

package sock

import (
	"encoding/binary"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// enablePacketInfo makes the socket report the destination address of each datagram.
func enablePacketInfo(fd uintptr, ipv6 bool) error {
	// On Linux, a dual-stack socket also needs IP_PKTINFO, to reply to an IPv4 broadcast.
	err := unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	if ipv6 {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	}
	return os.NewSyscallError("setsockopt", err)
}

// enableRecvHopLimit makes the socket report the hop limit of each datagram. It tries the options of
// both IP versions, because a dual-stack socket receives both.
func enableRecvHopLimit(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTTL, 1)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, 1)
}

// setHopLimit sets the hop limit of outgoing datagrams. The system's default stays in effect if limit
// is zero or the system rejects it.
func setHopLimit(fd uintptr, ipv6 bool, limit int) {
	if limit > 0 && ipv6 {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, limit)
	} else if limit > 0 {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TTL, limit)
	}
}

// enableICMPErrors does nothing, because a connected UDP socket on Unix always reports ICMP errors.
func enableICMPErrors(uintptr) {}

// parseControl decodes the control messages of a received datagram.
func parseControl(messages []byte) (info packetInfo) {
	for len(messages) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(messages)
		if err != nil {
			break
		}
		messages = rest
		switch {
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
			sent := (*unix.Inet4Pktinfo)(unsafe.Pointer(&data[0]))
			if info.local = netip.AddrFrom4(sent.Spec_dst); info.local.IsUnspecified() {
				info.local = replyAddress(netip.AddrFrom4(sent.Addr), 0)
			}
		case header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_PKTINFO && len(data) >= unix.SizeofInet6Pktinfo:
			if !info.local.IsValid() {
				info.local = replyAddress(netip.AddrFrom16([16]byte(data)), binary.NativeEndian.Uint32(data[16:]))
			}
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_RECVTTL && len(data) == 1: // macOS uses this form.
			info.hopLimit = int(data[0])
		case len(data) < 4: // The remaining messages all hold a 32-bit integer.
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_TTL, header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_HOPLIMIT:
			info.hopLimit = int(binary.NativeEndian.Uint32(data))
		case header.Level == unix.IPPROTO_UDP: // UDP_GRO is the only message enabled at this level.
			info.segment = int(binary.NativeEndian.Uint32(data))
		}
	}
	return info
}

// appendSource appends the control message that sets a datagram's source address to local. It appends
// nothing if local is the zero address.
func appendSource(messages []byte, local netip.Addr) []byte {
	switch {
	case local.Is4():
		return appendMessage(messages, unix.IPPROTO_IP, unix.IP_PKTINFO, unix.Inet4Pktinfo{Spec_dst: local.As4()})
	case local.Is6():
		return appendMessage(messages, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.Inet6Pktinfo{Addr: local.As16(), Ifindex: interfaceOf(local)})
	default:
		return messages
	}
}

// appendMessage appends one control message, with its header and padding.
func appendMessage[T unix.Inet4Pktinfo | unix.Inet6Pktinfo | uint16](messages []byte, level, kind int32, data T) []byte {
	size, start := int(unsafe.Sizeof(data)), len(messages)
	messages = append(messages, make([]byte, unix.CmsgSpace(size))...)
	header := unix.Cmsghdr{Level: level, Type: kind}
	header.SetLen(unix.CmsgLen(size))
	copy(messages[start:], bytesOf(&header))
	copy(messages[start+unix.CmsgLen(0):], bytesOf(&data))
	return messages
}
