package config

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/sock"
)

// A port is a listen address, where that is known without a lookup.
type port struct {
	key       path // that gives it
	upstreams []string
	address   netip.AddrPort
	binding   *sock.Binding
	next      []*port // those that its upstreams are
}

// ports returns those of a protocol, each with its key and upstreams.
func (c *Config) ports(protocol Protocol) (all []*port) {
	add := func(listen string, key path, upstreams []string) {
		if address, ok := literal(listen); ok && address.Port() != 0 {
			all = append(all, &port{key: key, upstreams: upstreams, address: address, binding: sock.NewBinding(address)})
		}
	}
	if protocol == TCP {
		add(c.Admin.Listen, path{"admin", "listen"}, nil)
		add(c.Admin.MetricsListen, path{"admin", "metrics_listen"}, nil)
	}
	for i := range c.Proxies {
		if p := &c.Proxies[i]; p.Protocol == protocol || p.Protocol == Both {
			add(p.ListenAddress(), path{"proxy", p.Name, "listen"}, p.Upstreams())
		}
	}
	return all
}

// portProblems finds those of one protocol that share a port, or relay in a
// circle. A name that leads to the proxy itself is caught when it is dialed.
func (c *Config) portProblems(protocol Protocol) (all []problem) {
	var ports []*port
	byNumber := make(map[uint16][]*port)
	for _, p := range c.ports(protocol) {
		others := byNumber[p.address.Port()]
		if i := slices.IndexFunc(others, func(o *port) bool { return overlap(o.address.Addr(), p.address.Addr()) }); i >= 0 {
			all = append(all, problem{p.key, fmt.Sprintf("%s port %d is taken by %s: give each its own port", protocol, p.address.Port(), others[i].key[:2]), true, false})
			continue
		}
		ports, byNumber[p.address.Port()] = append(ports, p), append(others, p)
	}

	for _, p := range ports {
		for _, upstream := range p.upstreams {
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
				path{"proxy", p.key[1], "upstream"},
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
