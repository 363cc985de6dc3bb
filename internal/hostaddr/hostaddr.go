// Package hostaddr tells whether an address belongs to this host, or to a socket that listens on it.
package hostaddr

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Binding is the address of a listening socket.
type Binding struct{ address netip.AddrPort }

// NewBinding returns the binding to address. The IPv6 wildcard takes IPv4 too.
func NewBinding(address netip.AddrPort) *Binding { return &Binding{address: address} }

// Receives reports whether what this host sends to an address arrives at b.
func (b *Binding) Receives(to netip.AddrPort) bool { return b.ReceivesFrom(netip.Addr{}, to) }

// ReceivesFrom is like Receives, given the source address that the system chose. If that is
// the destination itself, it is an address of this host, even if no interface lists it.
func (b *Binding) ReceivesFrom(from netip.Addr, to netip.AddrPort) bool {
	dst, own := bare(to.Addr()), bare(b.address.Addr())
	switch {
	case to.Port() != b.address.Port():
		return false
	case !own.IsUnspecified():
		return dst == own || dst.IsUnspecified() && own.IsLoopback()
	case own.Is4() && !dst.Is4():
		return false
	default:
		return dst.IsUnspecified() || dst == bare(from) || IsLocal(dst)
	}
}

// bare returns the one spelling of an address: IPv4 as itself, and IPv6 without a zone.
func bare(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// interfaces caches this host's addresses. A wildcard proxy often has the same port as its
// upstream, and listing them for each of its connections would be slow.
var interfaces struct {
	sync.Mutex
	addrs  []netip.Addr
	listed time.Time
}

// IsLocal reports whether an address is loopback, or that of one of this host's interfaces.
func IsLocal(addr netip.Addr) bool {
	if addr = bare(addr); addr.IsLoopback() {
		return true
	}
	interfaces.Lock()
	defer interfaces.Unlock()
	if time.Since(interfaces.listed) > 10*time.Second {
		interfaces.addrs, interfaces.listed = nil, time.Now()
		all, _ := net.InterfaceAddrs() // without them, only loopback is known
		for _, a := range all {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				interfaces.addrs = append(interfaces.addrs, prefix.Addr())
			}
		}
	}
	return slices.Contains(interfaces.addrs, addr)
}
