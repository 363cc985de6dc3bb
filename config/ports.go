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
	next    []*port // the proxies that its upstreams are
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
		for _, upstream := range p.proxy.Upstreams() {
			to, ok := literal(upstream)
			i := slices.IndexFunc(byNumber[to.Port()], func(o *port) bool { return ok && o.binding.Receives(to) })
			if i < 0 {
				continue
			}
			// Only the hop that closes a circle can find one, and is left out.
			if next := byNumber[to.Port()][i]; !next.leadsTo(p, make(map[*port]bool)) {
				p.next = append(p.next, next)
				continue
			}
			all = append(all, problem{
				path{"proxy", p.proxy.Name, "upstream"},
				quote(upstream) + " leads back to this proxy's own listen address: give the server's address", true, false,
			})
		}
	}
	return all
}

func (p *port) leadsTo(end *port, met map[*port]bool) bool {
	met[p] = true
	return p == end || slices.ContainsFunc(p.next, func(next *port) bool { return !met[next] && next.leadsTo(end, met) })
}

// overlap reports whether two sockets on one port would conflict.
func overlap(a, b netip.Addr) bool {
	covers := func(a, b netip.Addr) bool { return a.IsUnspecified() && (a.Is6() || b.Is4()) }
	return a == b || covers(a, b) || covers(b, a)
}
