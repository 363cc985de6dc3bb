package sock

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"unsafe"
)

// controlSize is enough for the control messages of one datagram: IP_PKTINFO, IPV6_PKTINFO, the hop
// limit, and the segment size of UDP_GRO or UDP_SEGMENT.
const controlSize = 160

// packetInfo holds the contents of a datagram's control messages. A zero field is unknown.
type packetInfo struct {
	local    netip.Addr // The source address for replies.
	hopLimit int
	segment  int //nolint:unused // The size of the datagrams in a GSO batch. Only Linux uses it.
}

// replyAddress returns the source address for replies to a datagram that was sent to addr and arrived
// on interface ifindex. It returns the zero address if the system should choose, as for multicast.
func replyAddress(addr netip.Addr, ifindex uint32) netip.Addr {
	// On a dual-stack socket, macOS and Windows report IPv4-mapped addresses but cannot send from
	// them.
	switch addr = addr.Unmap(); {
	case addr.IsLinkLocalUnicast(): // Several interfaces may have the same link-local address.
		return addr.WithZone(strconv.FormatUint(uint64(ifindex), 10))
	case addr.IsGlobalUnicast(), addr.IsLoopback():
		return addr
	default:
		return netip.Addr{}
	}
}

// interfaceOf returns the index of the interface that the zone of addr gives by number or by name. Zero
// means any interface.
func interfaceOf(addr netip.Addr) uint32 {
	if addr.Zone() == "" {
		return 0
	}
	if index, err := strconv.ParseUint(addr.Zone(), 10, 32); err == nil {
		return uint32(index)
	}
	if named, err := net.InterfaceByName(addr.Zone()); err == nil {
		return uint32(named.Index)
	}
	return 0
}

// bytesOf returns the memory of v as a byte slice, for passing a struct to or from the kernel.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// requestPacketInfo enables the control messages that report each datagram's hop limit and, if c is
// bound to a wildcard address, its destination address.
func requestPacketInfo(c *net.UDPConn) (err error) {
	local, _ := c.LocalAddr().(*net.UDPAddr)
	controlErr := control(c, func(fd uintptr) {
		enableRecvHopLimit(fd)
		if local.IP.IsUnspecified() {
			err = enablePacketInfo(fd, local.IP.To4() == nil)
		}
	})
	return errors.Join(controlErr, err)
}
