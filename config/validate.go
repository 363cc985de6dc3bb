package config

import (
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// Validate returns what is missing, out of range or contradictory, as [Errors].
// What [Load], [Parse] and [FromFlags] return is valid already.
func (c *Config) Validate() error {
	var errs Errors
	for _, p := range c.problems() {
		errs = append(errs, &Error{Key: p.path.String(), Problem: p.text})
	}
	return errs.orNil()
}

// A problem is an error that has not yet been traced to its line.
type problem struct {
	path       path
	text       string
	byProtocol bool // it depends on the proxy's protocol
}

func (c *Config) problems() (all []problem) {
	switch {
	case len(c.Proxies) == 0:
		return []problem{{text: "there is no proxy: add a table like [proxy.web] with listen and upstream"}}
	case len(c.Proxies) > MaxProxies:
		return []problem{{path: path{"proxy"}, text: fmt.Sprintf("there are more than the limit of %d proxies", MaxProxies)}}
	case c.Memory < 0:
		all = append(all, problem{path: path{"memory"}, text: "is negative"})
	}
	named := make(map[string]bool)
	for i := range c.Proxies {
		p := &c.Proxies[i]
		if p.Name == "" || named[p.Name] {
			all = append(all, problem{path: path{"proxy", p.Name}, text: "each proxy needs a name of its own"})
		}
		named[p.Name] = true
		all = append(all, p.problems()...)
	}
	return slices.Concat(all, c.portProblems(TCP), c.portProblems(UDP))
}

func (p *Proxy) problems() (all []problem) {
	check := func(bad bool, text string, key ...string) {
		if bad {
			all = append(all, problem{path: append(path{"proxy", p.Name}, key...), text: text})
		}
	}
	contradiction := func(bad bool, text string, key ...string) {
		if check(bad, text, key...); bad {
			all[len(all)-1].byProtocol = true
		}
	}
	address := func(key, text, example string, parse func(string) (string, error)) {
		check(text == "", "is required: give it like "+example, key)
		if _, err := parse(text); err != nil && text != "" {
			check(true, quote(text)+" "+err.Error(), key)
		}
	}
	const outOfRange, needsUDP = "is out of range", `is for datagrams: set the protocol to "udp" or "both", or remove it`

	address("listen", p.Listen, `"127.0.0.1:8080"`, parseListen)
	address("upstream", p.Upstream, `"app.internal:80"`, parseUpstream)
	check(p.Protocol > Both, outOfRange, "protocol")
	check(p.ClientPrefix.IPv4 < 0 || p.ClientPrefix.IPv4 > 32, outOfRange, "client_prefix", "ipv4")
	check(p.ClientPrefix.IPv6 < 0 || p.ClientPrefix.IPv6 > 128, outOfRange, "client_prefix", "ipv6")
	check(p.ConnectTimeout < 0, outOfRange, "connect_timeout")
	check(p.IdleTimeout < 0 || p.IdleTimeout > Never, outOfRange, "idle_timeout")
	check(p.MaxConnections < 0, outOfRange, "max_connections")
	check(p.UDPReplies < 0, outOfRange, "udp_replies")
	contradiction(p.UDPReplies > 0 && p.Protocol == TCP, needsUDP, "udp_replies")

	for _, direction := range directions {
		s, d := p.Shaping(direction), string(direction)
		check(outside(s.Rate, maxRate), outOfRange, d, "rate")
		check(outside(s.ClientRate, maxRate), outOfRange, d, "client_rate")
		check(outside(s.ConnectionRate, maxRate), outOfRange, d, "connection_rate")
		check(outside(s.PacketRate, maxPacketRate), outOfRange, d, "packet_rate")
		check(outside(s.ClientPacketRate, maxPacketRate), outOfRange, d, "client_packet_rate")
		check(s.PacketBurst < 0, outOfRange, d, "packet_burst")
		check(s.Burst.N < 0 || s.Burst.Unit == shaper.PacketUnit, "must be a size or a time", d, "burst")
		check(s.Queue.N < 0, outOfRange, d, "queue")

		tcp, inPackets := p.Protocol == TCP, s.Queue.Unit == shaper.PacketUnit
		contradiction(tcp && s.PacketRate > 0, needsUDP, d, "packet_rate")
		contradiction(tcp && s.ClientPacketRate > 0, needsUDP, d, "client_packet_rate")
		contradiction(tcp && s.PacketBurst > 0, needsUDP, d, "packet_burst")
		contradiction(inPackets && (tcp || p.Protocol == Both && s.Overflow == shaper.Reset),
			"counts packets, which a TCP stream does not have: give a size or a time", d, "queue")
		contradiction(p.Protocol == UDP && s.Overflow == shaper.Reset,
			`"reset" is for TCP connections: use "drop" or "drop-oldest"`, d, "overflow")
	}
	return all
}

func outside[T ~float64](value, most T) bool {
	return math.IsNaN(float64(value)) || value < 0 || value > most
}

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
				"%s port %d is taken by %s: give each its own port", protocol, address.Port(), path{"proxy", others[i].proxy.Name}), true})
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
					quote(p.proxy.Upstream) + " leads back to this proxy's own listen address: give the server's address", true,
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
