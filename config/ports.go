package config

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/hostaddr"
)

// A port is a listen address whose IP address is known without a DNS lookup.
type port struct {
	key       path // The key that sets the address.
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
	// samples holds up to four ports for each port number: the first of each IP version, on
	// and off loopback. That is enough for matches that involve a wildcard address. An
	// indexed wildcard is always a sample, because it conflicts with every other address of
	// its IP version. And if a wildcard matches any port, it matches that port's sample too.
	samples map[uint16][]*port
}

func (x portIndex) add(p *port) {
	x.exact[p.address] = p
	addr, samples := p.address.Addr(), x.samples[p.address.Port()]
	sameKind := func(s *port) bool {
		return s.address.Addr().Is4() == addr.Is4() && s.address.Addr().IsLoopback() == addr.IsLoopback()
	}
	if !slices.ContainsFunc(samples, sameKind) {
		x.samples[p.address.Port()] = append(samples, p)
	}
}

// find returns the port with exactly that address, or else a sample that matches, or nil.
func (x portIndex) find(address netip.AddrPort, matches func(*port) bool) *port {
	if p := x.exact[address]; p != nil {
		return p
	}
	if i := slices.IndexFunc(x.samples[address.Port()], matches); i >= 0 {
		return x.samples[address.Port()][i]
	}
	return nil
}

// ports returns the ports that c listens on for TCP, or for UDP.
func (c *Config) ports(protocol Protocol) (all []*port) {
	add := func(listen string, key path, upstreams []string) {
		if address, ok := literalAddress(listen); ok && address.Port() != 0 {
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

// checkPorts finds the listeners of one protocol that share a port, and the proxies that
// relay in a loop. A loop through a host name is caught later, when the name is dialed.
func (c *Config) checkPorts(root checker, protocol Protocol) {
	var ports []*port
	index := portIndex{make(map[netip.AddrPort]*port), make(map[uint16][]*port)}
	for _, p := range c.ports(protocol) {
		if other := index.find(p.address, func(o *port) bool { return overlap(o.address.Addr(), p.address.Addr()) }); other != nil {
			text := fmt.Sprintf("%s port %d is taken by %s: give each its own port", protocol, p.address.Port(), other.key[:2])
			root.add(problem{kind: wrongProtocol, text: text}, p.key...)
			continue
		}
		ports = append(ports, p)
		index.add(p)
	}
	for _, p := range ports {
		index.findLoops(root, p)
	}
}

// findLoops searches depth-first from p, and reports each upstream that closes a loop.
func (x portIndex) findLoops(root checker, p *port) {
	if p.search != unvisited {
		return
	}
	p.search = onPath
	for _, upstream := range p.upstreams {
		to, ok := literalAddress(upstream)
		switch next := x.find(to, func(o *port) bool { return ok && o.binding.Receives(to) }); {
		case next == nil:
		case next.search == onPath:
			text := quote(upstream) + " leads back to this proxy's own listen address: give the server's address"
			root.add(problem{kind: wrongProtocol, text: text}, "proxy", p.key[1], "upstream")
		default:
			x.findLoops(root, next)
		}
	}
	p.search = finished
}

// overlap reports whether two sockets on one port would conflict.
func overlap(a, b netip.Addr) bool {
	covers := func(a, b netip.Addr) bool { return a.IsUnspecified() && (a.Is6() || b.Is4()) }
	return a == b || covers(a, b) || covers(b, a)
}
