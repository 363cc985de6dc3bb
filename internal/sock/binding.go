package sock

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Binding is the address of a listening socket. It is safe for concurrent use.
type Binding struct {
	address netip.AddrPort

	// A wildcard proxy often has the same port as its upstream, and listing the
	// interfaces for each of its connections would be slow.
	mu     sync.Mutex
	local  []netip.Addr
	listed time.Time
}

// NewBinding returns the binding to address. The IPv6 wildcard takes IPv4 too.
func NewBinding(address netip.AddrPort) *Binding { return &Binding{address: address} }

// Receives reports whether what this host sends to an address arrives at b.
func (b *Binding) Receives(to netip.AddrPort) bool {
	dst, own := to.Addr().Unmap(), b.address.Addr().Unmap()
	switch {
	case to.Port() != b.address.Port():
		return false
	case !own.IsUnspecified():
		return dst == own || dst.IsUnspecified() && own.IsLoopback()
	case own.Is4() && !dst.Is4():
		return false
	default:
		return dst.IsLoopback() || dst.IsUnspecified() || b.isLocal(dst.WithZone(""))
	}
}

func (b *Binding) isLocal(addr netip.Addr) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.listed) > 10*time.Second {
		b.local, b.listed = nil, time.Now()
		all, _ := net.InterfaceAddrs() // without them, only loopback is known
		for _, a := range all {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				b.local = append(b.local, prefix.Addr())
			}
		}
	}
	return slices.Contains(b.local, addr)
}
