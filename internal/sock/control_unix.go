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

// parseControl returns the address to answer from, if there is a choice, and the
// size of a train's segments, if it is one.
func parseControl(messages []byte) (local netip.Addr, segment int) {
	for len(messages) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(messages)
		if err != nil {
			break
		}
		messages = rest
		switch {
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
			info := (*unix.Inet4Pktinfo)(unsafe.Pointer(&data[0]))
			if local = netip.AddrFrom4(info.Spec_dst); local.IsUnspecified() {
				local = netip.AddrFrom4(info.Addr)
			}
		case header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_PKTINFO && len(data) >= unix.SizeofInet6Pktinfo:
			if addr := netip.AddrFrom16([16]byte(data)); !local.IsValid() && !addr.IsMulticast() {
				local = addr
			}
		case header.Level == unix.IPPROTO_UDP && len(data) >= 4: // only UDP_GRO is asked for
			segment = int(binary.NativeEndian.Uint32(data))
		}
	}
	return local, segment
}

// appendSource adds the message that sends from local, if that is set.
func appendSource(messages []byte, local netip.Addr) []byte {
	switch {
	case local.Is4():
		return appendMessage(messages, unix.IPPROTO_IP, unix.IP_PKTINFO, unix.Inet4Pktinfo{Spec_dst: local.As4()})
	case local.Is6():
		return appendMessage(messages, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.Inet6Pktinfo{Addr: local.As16()})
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
