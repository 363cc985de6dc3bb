// Package hostaddr determines whether an address belongs to this host, and whether traffic sent to an
// address would reach a given listening socket. weir uses it to detect forwarding loops.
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

// NewBinding returns the Binding of a socket that listens on address. A socket on the IPv6 wildcard
// address is taken to receive IPv4 too.
func NewBinding(address netip.AddrPort) *Binding { return &Binding{address: address} }

// Receives reports whether traffic that this host sends to the address would arrive at b.
func (b *Binding) Receives(to netip.AddrPort) bool { return b.ReceivesFrom(netip.Addr{}, to) }

// ReceivesFrom is like Receives, but also uses the source address that the system chose for the
// traffic. If the source equals the destination, the destination belongs to this host, even if no
// interface lists it.
func (b *Binding) ReceivesFrom(from netip.Addr, to netip.AddrPort) bool {
	dst, bound := normalize(to.Addr()), normalize(b.address.Addr())
	switch {
	case to.Port() != b.address.Port():
		return false
	case !bound.IsUnspecified():
		return dst == bound || dst.IsUnspecified() && bound.IsLoopback()
	case bound.Is4() && !dst.Is4():
		return false
	default:
		return dst.IsUnspecified() || dst == normalize(from) || IsLocal(dst)
	}
}

// normalize makes addresses comparable, by unmapping IPv4 and removing any IPv6 zone.
func normalize(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// interfaces caches the addresses of this host's interfaces for ten seconds. A proxy on a wildcard
// address often has the same port as its upstream, so each of its connections needs this list, and
// fetching the list is slow.
var interfaces struct {
	sync.Mutex
	addrs   []netip.Addr
	updated time.Time
}

// IsLocal reports whether addr is a loopback address or is assigned to one of this host's interfaces.
func IsLocal(addr netip.Addr) bool {
	if addr = normalize(addr); addr.IsLoopback() {
		return true
	}
	interfaces.Lock()
	defer interfaces.Unlock()
	if time.Since(interfaces.updated) > 10*time.Second {
		interfaces.addrs, interfaces.updated = nil, time.Now()
		all, _ := net.InterfaceAddrs() // On failure, only loopback counts as local.
		for _, a := range all {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				interfaces.addrs = append(interfaces.addrs, prefix.Addr())
			}
		}
	}
	return slices.Contains(interfaces.addrs, addr)
}
