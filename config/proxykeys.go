package config

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/shaper"
)

// proxyKeys are the keys of a proxy, other than its shaping keys.
var proxyKeys = slices.Concat(listenerKeys, admitKeys, membershipKeys)

var (
	protocols             = enum([]choice[Protocol]{{"tcp", TCP}, {"udp", UDP}, {"both", Both}})
	sharingModes          = enum([]choice[shaper.Sharing]{{"fair", shaper.Fair}, {"fifo", shaper.FIFO}})
	profileScopes         = enum([]choice[Per]{{"proxy", PerProxy}, {"client", PerClient}, {"connection", PerConnection}})
	proxyProtocolVersions = enum([]choice[byte]{{"v1", 1}, {"v2", 2}})

	defaultClientPrefix = shaper.ClientPrefix{}.OrDefault()
)

var listenerKeys = keyTable[Proxy]{
	{
		name: "listen", help: "the `ADDRESS` to listen on: host:port, :port for every interface, or a bare port on loopback",
		// Proxy.check validates the address, so that the message can explain what is wrong.
		value:    field(func(p *Proxy) *string { return &p.Listen }, unrestricted(parseListen)),
		show:     func(p *Proxy) string { return p.Listen + " (" + Reach(p.Listen) + ")" },
		synonyms: "bind port address local", common: true,
	},
	{
		name: "upstream", help: "the `HOST:PORT` to relay to; give several for a ring, or forward for an HTTP and SOCKS5 proxy",
		value: binding[Proxy]{parse: parseUpstreams, valid: validUpstreams, takesList: true}, show: formatUpstreams,
		synonyms: "target backend server proxy-pass remote destination upstreams", common: true,
	},
	{
		name: "protocol", help: "the `PROTOCOL`: tcp, udp or both (default tcp; both in the demo)",
		value: field(func(p *Proxy) *Protocol { return &p.Protocol }, protocols), defaultText: "tcp", synonyms: "proto",
	},
	{
		name: "sharing", help: "the `POLICY` that divides a rate: fair, by client and then by connection, or fifo (default fair)",
		value: field(func(p *Proxy) *shaper.Sharing { return &p.Sharing }, sharingModes), defaultText: "fair",
	},
	{
		name: "client_prefix.ipv4", help: "the leading `BITS` of an IPv4 address that identify a client (default 32)",
		value: field(func(p *Proxy) *int { return &p.ClientPrefix.IPv4 }, counts(32)), defaultText: strconv.Itoa(defaultClientPrefix.IPv4),
	},
	{
		name: "client_prefix.ipv6", help: "the leading `BITS` of an IPv6 address that identify a client (default 64)",
		value: field(func(p *Proxy) *int { return &p.ClientPrefix.IPv6 }, counts(128)), defaultText: strconv.Itoa(defaultClientPrefix.IPv6),
	},
	{
		name: "connect_timeout", help: "the `TIME` to wait for the upstream to accept a connection (default 10s)",
		value: field(func(p *Proxy) *time.Duration { return &p.ConnectTimeout }, positiveDurations), defaultText: defaults.ConnectTimeout.String(),
	},
	{
		name: "idle_timeout", help: "end a connection or flow that has been idle for this `TIME`; 0 is never (default: never for TCP, 2m for UDP)",
		value:          field(func(p *Proxy) *time.Duration { return &p.IdleTimeout }, idleTimeouts),
		computeDefault: defaultIdleTimeout, synonyms: "timeout",
	},
	{
		name: "max_connections", help: "the limit on open TCP connections and UDP flows: a `COUNT` (default: what the system allows)",
		value:       field(func(p *Proxy) *int { return &p.MaxConnections }, notNegative(counts(maxCount).parse)),
		defaultText: "what the system allows", synonyms: "maxconn",
	},
	{
		name: "max_client_connections", help: "the limit on each client's open TCP connections and UDP flows: a `COUNT` (default: no limit)",
		value: field(func(p *Proxy) *int { return &p.MaxClientConnections }, connectionLimits),
	},
	{
		name: "udp_replies", help: "end a UDP flow once each datagram has had this `COUNT` of replies; 1 for DNS",
		value: field(func(p *Proxy) *int { return &p.UDPReplies }, counts(1<<16)), needs: needsUDP, defaultText: "any number",
	},
	{
		name: "forward_to_host", help: "let a forward proxy's clients on other hosts reach this host's loopback and link-local addresses",
		value: field(func(p *Proxy) *bool { return &p.ForwardToHost }, booleans), needs: needsForward,
		computeDefault: func(p *Proxy) string { return textIf(p.Upstream == Forward, "false") },
	},
	{
		name: "allow", help: "accept only clients with these addresses or `CIDRS`",
		value: prefixesField(func(p *Proxy) *[]netip.Prefix { return &p.Allow }), synonyms: "whitelist allowlist",
	},
	{
		name: "deny", help: "refuse clients with these addresses or `CIDRS`, even if --allow includes them",
		value: prefixesField(func(p *Proxy) *[]netip.Prefix { return &p.Deny }), synonyms: "blacklist blocklist denylist",
	},
	{
		name: "send_proxy_protocol", help: "send TCP upstreams the client's address in a PROXY header of this `VERSION`: v1 or v2",
		value: field(func(p *Proxy) *byte { return &p.SendProxyProtocol }, proxyProtocolVersions), needs: needsTCP,
	},
	{
		name: "accept_proxy_protocol", help: "require a PROXY header from these `CIDRS`, and take the client's address from the header",
		value: prefixesField(func(p *Proxy) *[]netip.Prefix { return &p.AcceptProxyProtocol }), needs: needsTCP,
	},
	{
		name: "profile", help: "a `PRESET` of rates and delay, like 3g; see weir profiles",
		// The builder applies a profile itself, after profile_per and before the shaping keys.
		value: field(func(p *Proxy) *string { return &p.profile }, names), synonyms: "preset",
	},
	{
		name: "profile_per", help: "the `SCOPE` of the profile's rates: proxy, client or connection (default proxy)",
		value: field(func(p *Proxy) *Per { return &p.ProfilePer }, profileScopes), dependsOn: "profile", defaultText: "proxy",
	},
	{
		name: "seed", help: "the `NUMBER` that seeds every random choice (default: a random seed, which is logged)",
		value: field(func(p *Proxy) **uint64 { return &p.Seed }, seeds),
	},
}

// membershipKeys put a proxy on a link or in a cluster. They have no flags, because only a
// file can describe a link or a cluster.
var membershipKeys = keyTable[Proxy]{
	{name: "link", value: field(func(p *Proxy) *string { return &p.Link }, names)},
	{
		name: "weight", value: field(func(p *Proxy) *int { return &p.Weight }, counts(maxWeight)),
		needs: needsLink, dependsOn: "link", defaultText: "1", synonyms: "priority",
	},
	{name: "link_reverse", value: field(func(p *Proxy) *bool { return &p.LinkReverse }, booleans), needs: needsLink},
	{name: "cluster", value: field(func(p *Proxy) *bool { return &p.Cluster }, booleans)},
}

func defaultIdleTimeout(p *Proxy) string {
	switch p.Protocol {
	case TCP:
		return "never"
	case UDP:
		return defaults.UDPIdleTimeout.String()
	default:
		return "never for TCP, " + defaults.UDPIdleTimeout.String() + " for UDP"
	}
}
