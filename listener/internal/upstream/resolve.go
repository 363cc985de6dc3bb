package upstream

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// resolve returns the addresses of host:port, best first. There is at least one.
func resolve(ctx context.Context, network, address string) ([]netip.AddrPort, error) {
	if to, isLiteral := parseLiteral(address); isLiteral {
		return []netip.AddrPort{to}, nil
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, network, service)
	if err != nil {
		return nil, err
	}
	hosts, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	addrs := make([]netip.AddrPort, len(hosts))
	for i, host := range hosts {
		addrs[i] = destination(host, uint16(port))
	}
	return addrs, nil
}

// parseLiteral parses host:port, and reports false if the host is a name.
func parseLiteral(address string) (netip.AddrPort, bool) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return netip.AddrPort{}, false
	}
	return destination(to.Addr(), to.Port()), true
}

// destination returns the address that a connection really goes to: the system connects 0.0.0.0
// to loopback, for example. Checks must see that address, however the client spelled it.
func destination(host netip.Addr, port uint16) netip.AddrPort {
	switch host = host.Unmap(); host.WithZone("") {
	case netip.IPv4Unspecified():
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		host = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(host, port)
}

// alternateFamilies interleaves IPv4 and IPv6 addresses, so that a broken IP version delays a dial only once.
func alternateFamilies(addrs []netip.AddrPort) (mixed []netip.AddrPort) {
	for wantIPv4 := addrs[0].Addr().Is4(); len(addrs) > 0; wantIPv4 = !wantIPv4 {
		if i := slices.IndexFunc(addrs, func(a netip.AddrPort) bool { return a.Addr().Is4() == wantIPv4 }); i >= 0 {
			mixed = append(mixed, addrs[i])
			addrs = slices.Delete(addrs, i, i+1)
		}
	}
	return mixed
}

// ResolveUDP returns the upstream's addresses. UDP cannot try them in parallel, so IPv4
// addresses come first, since more servers listen on those.
func (u *Upstream) ResolveUDP(ctx context.Context, timeout time.Duration) ([]netip.AddrPort, error) {
	if !u.Named() {
		return []netip.AddrPort{u.literal}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addrs, err := resolve(ctx, "udp", u.Address)
	slices.SortStableFunc(addrs, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addrs, err
}

// recheckInterval is the least time between two lookups by [Upstream.NextAddress].
const recheckInterval = time.Second

// A lookup is the last answer for an upstream's name, which its flows share.
type lookup struct {
	sync.Mutex
	addrs []netip.AddrPort
	at    time.Time
}

// NextAddress looks the upstream's name up again, for a flow whose address has refused it or gone
// silent. If the flow's address is no longer listed, NextAddress returns the first one that is.
// If it is listed and has refused, NextAddress returns the next one. Otherwise it reports false.
func (u *Upstream) NextAddress(ctx context.Context, timeout time.Duration, from netip.AddrPort, refused bool) (netip.AddrPort, bool) {
	u.rechecked.Lock()
	defer u.rechecked.Unlock()
	if time.Since(u.rechecked.at) >= recheckInterval {
		u.rechecked.addrs, _ = u.ResolveUDP(ctx, timeout) // after a failure, flows stay where they are
		u.rechecked.at = time.Now()
	}
	addrs := u.rechecked.addrs
	i := slices.Index(addrs, from)
	if len(addrs) == 0 || i >= 0 && (!refused || len(addrs) == 1) {
		return from, false
	}
	return addrs[(i+1)%len(addrs)], true
}
