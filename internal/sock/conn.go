package sock

import (
	"net"
	"net/netip"
)

// A Conn is an established TCP connection that has not yet been turned into a [Stream]. It has
// SO_LINGER set to zero, so the peer gets a reset unless the Conn is closed cleanly.
type Conn interface {
	Remote() netip.AddrPort
	Local() netip.AddrPort
	// Failed reports whether the connection has been reset.
	Failed() bool
	// Net converts the connection to one of package net. The Conn must not be used afterwards, even if
	// Net returns an error.
	Net() (*net.TCPConn, error)
	// Close closes the connection: with a FIN if clean is true, and otherwise with a reset.
	Close(clean bool)
}

// NetworkOf returns the network name that package net needs to listen on the address with the protocol
// "tcp" or "udp". An IPv4 address gets "tcp4" or "udp4", because package net would otherwise make
// 0.0.0.0 accept IPv6 too.
func NetworkOf(protocol string, at netip.AddrPort) string {
	if at.Addr().Is4() {
		return protocol + "4"
	}
	return protocol
}

// AddrPort converts a TCP or UDP address and applies [Unmapped]. For any other kind of address it
// returns the zero value.
func AddrPort(addr net.Addr) netip.AddrPort {
	a, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return Unmapped(a.AddrPort())
}

// Unmapped converts an IPv4-mapped IPv6 address to plain IPv4, and leaves other addresses unchanged.
func Unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
