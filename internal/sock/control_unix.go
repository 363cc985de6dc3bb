//go:build linux || darwin

package sock

import (
	"encoding/binary"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func enablePacketInfo(fd uintptr, ipv6 bool) error {
	// A dual-stack socket on Linux needs this too, to answer a broadcast.
	err := unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	if ipv6 {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	}
	return os.NewSyscallError("setsockopt", err)
}

// askForHopLimit tries both IP versions, since a dual-stack socket gets either.
func askForHopLimit(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTTL, 1)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, 1)
}

// setHopLimit leaves the system's if limit is zero, or if it is refused.
func setHopLimit(fd uintptr, ipv6 bool, limit int) {
	if limit > 0 && ipv6 {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, limit)
	} else if limit > 0 {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TTL, limit)
	}
}

// reportRefusals has nothing to do: a connected socket reports ICMP errors by itself.
func reportRefusals(uintptr) {}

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
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_RECVTTL && len(data) == 1: // on macOS
			info.hopLimit = int(data[0])
		case len(data) < 4: // the rest are integers
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_TTL, header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_HOPLIMIT:
			info.hopLimit = int(binary.NativeEndian.Uint32(data))
		case header.Level == unix.IPPROTO_UDP: // only UDP_GRO is asked for
			info.segment = int(binary.NativeEndian.Uint32(data))
		}
	}
	return info
}

// appendSource adds the message that sends from local, if that is set.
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

func appendMessage[T unix.Inet4Pktinfo | unix.Inet6Pktinfo | uint16](messages []byte, level, kind int32, data T) []byte {
	size, start := int(unsafe.Sizeof(data)), len(messages)
	messages = append(messages, make([]byte, unix.CmsgSpace(size))...)
	header := unix.Cmsghdr{Level: level, Type: kind}
	header.SetLen(unix.CmsgLen(size))
	copy(messages[start:], bytesOf(&header))
	copy(messages[start+unix.CmsgLen(0):], bytesOf(&data))
	return messages
}
