package config

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/hostaddr"
)

// A port is a listen address, where that is known without a lookup.
type port struct {
	key       path // that gives it
	upstreams []string
	address   netip.AddrPort
	binding   *hostaddr.Binding
	search    searchState
}

// A searchState is the state of a port in the depth-first search for loops.
type searchState uint8

const (
	unvisited searchState = iota
	onPath
	finished
)

// A portIndex finds the port that an address conflicts with or leads to, in constant time.
type portIndex struct {
	exact map[netip.AddrPort]*port
	// samples holds, for each port number, the first port of each IP version, both on
	// and off loopback. A wildcard conflicts with the rest of its IP version, so it is
	// always among these, and whatever a wildcard matches has a sample that it matches too.
	samples map[uint16][]*port
}

func (x portIndex) add(p *port) {
	x.exact[p.address] = p
	addr, samples := p.address.Addr(), x.samples[p.address.Port()]
	if !slices.ContainsFunc(samples, func(s *port) bool {
		return s.address.Addr().Is4() == addr.Is4() && s.address.Addr().IsLoopback() == addr.IsLoopback()
	}) {
		x.samples[p.address.Port()] = append(samples, p)
	}
}

// find returns the port with that very address, or else a sample that matches, or nil.
func (x portIndex) find(address netip.AddrPort, matches func(*port) bool) *port {
	if p := x.exact[address]; p != nil {
		return p
	}
	if i := slices.IndexFunc(x.samples[address.Port()], matches); i >= 0 {
		return x.samples[address.Port()][i]
	}
	return nil
}

// ports returns those of a protocol, each with its key and upstreams.
func (c *Config) ports(protocol Protocol) (all []*port) {
	add := func(listen string, key path, upstreams []string) {
		if address, ok := literal(listen); ok && address.Port() != 0 {
			all = append(all, &port{key: key, upstreams: upstreams, address: address, binding: hostaddr.NewBinding(address)})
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
	index := portIndex{make(map[netip.AddrPort]*port), make(map[uint16][]*port)}
	for _, p := range c.ports(protocol) {
		if other := index.find(p.address, func(o *port) bool { return overlap(o.address.Addr(), p.address.Addr()) }); other != nil {
			all = append(all, problem{p.key, fmt.Sprintf("%s port %d is taken by %s: give each its own port", protocol, p.address.Port(), other.key[:2]), true, false})
			continue
		}
		ports = append(ports, p)
		index.add(p)
	}
	for _, p := range ports {
		all = index.findLoops(p, all)
	}
	return all
}

// findLoops appends a problem for each upstream that closes a loop which starts at p or beyond it.
func (x portIndex) findLoops(p *port, all []problem) []problem {
	if p.search != unvisited {
		return all
	}
	p.search = onPath
	for _, upstream := range p.upstreams {
		to, ok := literal(upstream)
		switch next := x.find(to, func(o *port) bool { return ok && o.binding.Receives(to) }); {
		case next == nil:
		case next.search == onPath:
			all = append(all, problem{
				path{"proxy", p.key[1], "upstream"},
				quote(upstream) + " leads back to this proxy's own listen address: give the server's address", true, false,
			})
		default:
			all = x.findLoops(next, all)
		}
	}
	p.search = finished
	return all
}

// overlap reports whether two sockets on one port would conflict.
func overlap(a, b netip.Addr) bool {
	covers := func(a, b netip.Addr) bool { return a.IsUnspecified() && (a.Is6() || b.Is4()) }
	return a == b || covers(a, b) || covers(b, a)
}
