package sock

import (
	"net/netip"
	"strconv"
	"unsafe"
)

// controlSize holds the control messages of one datagram: where it was sent to,
// in both IP versions, its hop limit, and the size of a train's segments.
const controlSize = 160

// packetInfo is what the control messages say about a datagram. Zero is not known.
type packetInfo struct {
	local    netip.Addr // to answer from
	hopLimit int
	segment  int //nolint:unused // the size of the datagrams in a train, which only Linux has
}

// replyAddress returns the address to answer from, for a datagram that was sent to addr and
// came in on an interface. It returns the zero address if the system should choose.
func replyAddress(addr netip.Addr, ifindex uint32) netip.Addr {
	// macOS and Windows map IPv4 into IPv6 on a dual-stack socket, but do not send from that.
	switch addr = addr.Unmap(); {
	case addr.IsLinkLocalUnicast(): // the same address may be on every interface
		return addr.WithZone(strconv.FormatUint(uint64(ifindex), 10))
	case addr.IsGlobalUnicast(), addr.IsLoopback():
		return addr
	default:
		return netip.Addr{}
	}
}

// interfaceOf returns the interface of an address from replyAddress, or zero for any.
func interfaceOf(addr netip.Addr) uint32 {
	if addr.Zone() == "" {
		return 0
	}
	ifindex, _ := strconv.ParseUint(addr.Zone(), 10, 32) // it was formatted here
	return uint32(ifindex)
}

// bytesOf returns the memory of a structure that is shared with the kernel.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }
