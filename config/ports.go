package config

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/sock"
)

// A port is a proxy's listen address, where that is known without a lookup.
type port struct {
	proxy   *Proxy
	address netip.AddrPort
	binding *sock.Binding
	next    *port // the proxy that its upstream is
}

// portProblems finds proxies of one protocol that share a port, or relay in a
// circle. A name that leads to the proxy itself is caught when it is dialed.
func (c *Config) portProblems(protocol Protocol) (all []problem) {
	var ports []*port
	byNumber := make(map[uint16][]*port)
	for i := range c.Proxies {
		p := &c.Proxies[i]
		address, ok := literal(p.ListenAddress())
		if !ok || address.Port() == 0 || p.Protocol != protocol && p.Protocol != Both {
			continue
		}
		others := byNumber[address.Port()]
		if i := slices.IndexFunc(others, func(o *port) bool { return overlap(o.address.Addr(), address.Addr()) }); i >= 0 {
			all = append(all, problem{path{"proxy", p.Name, "listen"}, fmt.Sprintf(
				"%s port %d is taken by %s: give each its own port", protocol, address.Port(), path{"proxy", others[i].proxy.Name}), true, false})
			continue
		}
		ports = append(ports, &port{proxy: p, address: address, binding: sock.NewBinding(address)})
		byNumber[address.Port()] = append(others, ports[len(ports)-1])
	}

	for _, p := range ports {
		if to, ok := literal(p.proxy.Upstream); ok {
			others := byNumber[to.Port()]
			if i := slices.IndexFunc(others, func(o *port) bool { return o.binding.Receives(to) }); i >= 0 {
				p.next = others[i]
			}
		}
		// Only the link that closes a circle can find one, and is left out.
		for hop := p.next; hop != nil; hop = hop.next {
			if hop == p {
				all = append(all, problem{
					path{"proxy", p.proxy.Name, "upstream"},
					quote(p.proxy.Upstream) + " leads back to this proxy's own listen address: give the server's address", true, false,
				})
				p.next = nil
				break
			}
		}
	}
	return all
}

// overlap reports whether two sockets on one port would conflict.
func overlap(a, b netip.Addr) bool {
	covers := func(a, b netip.Addr) bool { return a.IsUnspecified() && (a.Is6() || b.Is4()) }
	return a == b || covers(a, b) || covers(b, a)
}
