package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/shaper"
)

// A key is one setting of a T. It is declared once, here, and serves the file,
// the flags, validation and the listing.
type key[T any] struct {
	name string
	// help describes the flag. A word in backquotes names its value. A key
	// without help has no flag.
	help string
	binding[T]
	// show returns the value in force. It is nil if another key shows that.
	show func(*T) string
}

// A value is what a key was given.
type value struct {
	text   string
	items  []string // instead, for a list
	folder *folder
}

var (
	protocols      = choices[Protocol]{{"tcp", TCP}, {"udp", UDP}, {"both", Both}}
	sharings       = choices[shaper.Sharing]{{"fair", shaper.Fair}, {"fifo", shaper.FIFO}}
	pers           = choices[Per]{{"proxy", PerProxy}, {"client", PerClient}, {"connection", PerConnection}}
	headerVersions = choices[byte]{{"v1", 1}, {"v2", 2}}
	booleans       = choices[bool]{{"true", true}, {"false", false}}
	overflows      = choices[shaper.Overflow]{{"drop", shaper.Drop}, {"drop-oldest", shaper.DropOldest}, {"reset", shaper.Reset}}
)

var topKeys = slices.Concat(processKeys, adminKeys, clusterKeys)

var processKeys = []key[Config]{
	{
		"drain", "how long a stop waits for open connections: a `TIME` (default 8s)",
		field(func(c *Config) *time.Duration { return &c.Drain }, drainTimes),
		func(c *Config) string { return c.DrainTime().String() },
	},
	{
		"memory", "the bound on all queued data: a `SIZE` (default 1GiB, or a quarter of the process's limit if that is less)",
		field(func(c *Config) *int64 { return &c.Memory }, notNegative(aboveZero(parseSize))),
		func(c *Config) string { return FormatSize(c.MemoryLimit()) },
	},
	{
		"timezone", "the `ZONE` of a rule's hours, like Europe/Paris (default: the system's)",
		field(func(c *Config) **time.Location { return &c.Zone }, unrestricted(parseZone)),
		func(c *Config) string { return unless(c.Zone == nil, c.Zone.String()) },
	},
}

var proxyKeys = slices.Concat(portKeys, admitKeys, memberKeys)

// memberKeys are about a link or a cluster, which only a file can have.
var memberKeys = []key[Proxy]{
	{"link", "", field(func(p *Proxy) *string { return &p.Link }, tableNames), func(p *Proxy) string { return unless(p.Link == "", path{p.Link}.String()) }},
	{
		"weight", "", field(func(p *Proxy) *int { return &p.Weight }, counts(maxWeight)),
		func(p *Proxy) string { return unless(p.Link == "", strconv.Itoa(max(1, p.Weight))) },
	},
	{
		"link_reverse", "", field(func(p *Proxy) *bool { return &p.LinkReverse }, booleans),
		func(p *Proxy) string { return unless(!p.LinkReverse, "true") },
	},
	clusterKey(func(p *Proxy) *bool { return &p.Cluster }),
}

var portKeys = []key[Proxy]{
	{
		"listen", "the `ADDRESS` to listen on: host:port, :port for every interface, or a port of loopback",
		field(func(p *Proxy) *string { return &p.Listen }, unrestricted(parseListen)), // Proxy.problems explains a bad address
		func(p *Proxy) string { return p.Listen + " (" + Reach(p.Listen) + ")" },
	},
	{
		"upstream", "the `HOST:PORT` to relay to, several for a ring, or forward for an HTTP and SOCKS5 proxy",
		binding[Proxy]{parseUpstreams, validUpstreams},
		func(p *Proxy) string { return strings.Join(p.Upstreams(), ", ") },
	},
	{
		"protocol", "`tcp`, udp or both (default tcp; both in the demo)",
		field(func(p *Proxy) *Protocol { return &p.Protocol }, protocols),
		func(p *Proxy) string { return p.Protocol.String() },
	},
	{
		"sharing", "`fair`, by client and then by connection, or fifo (default fair)",
		field(func(p *Proxy) *shaper.Sharing { return &p.Sharing }, sharings),
		func(p *Proxy) string { return sharings.name(p.Sharing) },
	},
	{
		"client_prefix.ipv4", "the leading `BITS` of an IPv4 address that make one client (default 32)",
		field(func(p *Proxy) *int { return &p.ClientPrefix.IPv4 }, counts(32)),
		func(p *Proxy) string { return strconv.Itoa(p.ClientPrefix.OrDefault().IPv4) },
	},
	{
		"client_prefix.ipv6", "the leading `BITS` of an IPv6 address that make one client (default 64)",
		field(func(p *Proxy) *int { return &p.ClientPrefix.IPv6 }, counts(128)),
		func(p *Proxy) string { return strconv.Itoa(p.ClientPrefix.OrDefault().IPv6) },
	},
	{
		"connect_timeout", "the `TIME` to wait for the upstream (default 10s)",
		field(func(p *Proxy) *time.Duration { return &p.ConnectTimeout }, positiveDurations),
		func(p *Proxy) string { return cmp.Or(p.ConnectTimeout, defaults.ConnectTimeout).String() },
	},
	{
		"idle_timeout", "end what has been idle for this `TIME`; 0 is never (default: never for TCP, 2m for UDP)",
		field(func(p *Proxy) *time.Duration { return &p.IdleTimeout }, upTo(Never, parseIdleTimeout)),
		showIdleTimeout,
	},
	{
		"max_connections", "the most TCP connections and UDP flows at once: a `COUNT` (default: what the system allows)",
		field(func(p *Proxy) *int { return &p.MaxConnections }, notNegative(countUpTo(maxCount))),
		func(p *Proxy) string { return countOr(p.MaxConnections, "what the system allows") },
	},
	{
		"max_client_connections", "the most TCP connections and UDP flows of each client: a `COUNT` (default: no cap)",
		field(func(p *Proxy) *int { return &p.MaxClientConnections }, connectionCaps),
		func(p *Proxy) string { return showCap(p.MaxClientConnections) },
	},
	{
		"udp_replies", "end a UDP flow once each datagram has had this `COUNT` of replies; 1 for DNS",
		field(func(p *Proxy) *int { return &p.UDPReplies }, counts(1<<16)),
		func(p *Proxy) string { return countOr(p.UDPReplies, "any number") },
	},
	{
		"forward_to_host", "let a forward proxy's clients on other hosts reach this host's loopback and link-local addresses",
		field(func(p *Proxy) *bool { return &p.ForwardToHost }, booleans),
		func(p *Proxy) string {
			return unless(p.Upstream != Forward, strconv.FormatBool(p.ForwardToHost))
		},
	},
	{
		"allow", "let in only these addresses or `CIDRS`",
		prefixes(func(p *Proxy) *[]netip.Prefix { return &p.Allow }),
		func(p *Proxy) string { return formatPrefixes(p.Allow, " ") },
	},
	{
		"deny", "keep out these addresses or `CIDRS`, even if allowed",
		prefixes(func(p *Proxy) *[]netip.Prefix { return &p.Deny }),
		func(p *Proxy) string { return formatPrefixes(p.Deny, " ") },
	},
	{
		"send_proxy_protocol", "tell TCP upstreams the client's address, in a PROXY header of `v1` or v2",
		field(func(p *Proxy) *byte { return &p.SendProxyProtocol }, headerVersions),
		func(p *Proxy) string { return headerVersions.name(p.SendProxyProtocol) },
	},
	{
		"accept_proxy_protocol", "take the client's address from a PROXY header, which these `CIDRS` must send",
		prefixes(func(p *Proxy) *[]netip.Prefix { return &p.AcceptProxyProtocol }),
		func(p *Proxy) string { return formatPrefixes(p.AcceptProxyProtocol, " ") },
	},
	// The builder sets this one, after the keys that it depends on.
	{"profile", "a `PRESET` of rates and delay, like 3g; see weir profiles", binding[Proxy]{valid: func(*Proxy) bool { return true }}, func(p *Proxy) string { return p.profile }},
	{
		"profile_per", "who gets a line of that speed: `proxy`, client or connection (default proxy)",
		field(func(p *Proxy) *Per { return &p.ProfilePer }, pers),
		func(p *Proxy) string { return unless(p.profile == "", pers.name(p.ProfilePer)) },
	},
	{
		"seed", "the `NUMBER` that decides every random choice (default: random, and logged)",
		field(func(p *Proxy) **uint64 { return &p.Seed }, unrestricted(parseSeed)),
		showSeed,
	},
}

var shapingKeys = slices.Concat(limitKeys, faultKeys)

var limitKeys = []key[Shaping]{
	{
		"rate", "the `RATE` of all connections together, like 10mbit or 1.5MB/s",
		field(func(s *Shaping) *shaper.Rate { return &s.Rate }, rates).then(func(s *Shaping) { s.Trace = nil }),
		func(s *Shaping) string { return formatBucket(s.levels().Total) },
	},
	{
		"trace", "a Mahimahi trace `FILE`, in place of the rate",
		fileField(func(s *Shaping) **shaper.Trace { return &s.Trace }, (*folder).trace, validTrace).then(func(s *Shaping) { s.Rate = 0 }),
		nil,
	},
	{
		"client_rate", "the `RATE` of each client",
		field(func(s *Shaping) *shaper.Rate { return &s.ClientRate }, rates),
		func(s *Shaping) string { return formatBucket(s.levels().Client) },
	},
	{
		"connection_rate", "the `RATE` of each connection or UDP flow",
		field(func(s *Shaping) *shaper.Rate { return &s.ConnectionRate }, rates),
		func(s *Shaping) string { return formatBucket(s.levels().Connection) },
	},
	{
		"guarantee", "",
		field(func(s *Shaping) *shaper.Rate { return &s.Guarantee }, upTo(maxRate, parseGuarantee)),
		func(s *Shaping) string { return unless(s.Guarantee == 0, formatRate(s.Guarantee)) },
	},
	{
		"packet_rate", "the datagrams of all flows together: a `COUNT/TIME` like 500/s",
		field(func(s *Shaping) *shaper.PacketRate { return &s.PacketRate }, packetRates),
		func(s *Shaping) string { return formatPacketBucket(s.levels().Total) },
	},
	{
		"client_packet_rate", "the datagrams of each client: a `COUNT/TIME`",
		field(func(s *Shaping) *shaper.PacketRate { return &s.ClientPacketRate }, packetRates),
		func(s *Shaping) string { return formatPacketBucket(s.levels().Client) },
	},
	{
		"packet_burst", "the `COUNT` of datagrams that an idle bucket saves up (default 5ms of them, at least 1)",
		field(func(s *Shaping) *int { return &s.PacketBurst }, counts(maxCount)),
		nil,
	},
	{
		"burst", "what an idle bucket saves up: a `SIZE` or a time (default 5ms, at least 1500B)",
		field(func(s *Shaping) *shaper.Amount { return &s.Burst }, sizesOrTimes),
		nil,
	},
	{
		"queue", "what may wait behind a bucket: a `SIZE`, a time or \"N packets\" (default 100ms, at least 15kB)",
		field(func(s *Shaping) *shaper.Amount { return &s.Queue }, queueBounds),
		nil,
	},
	{
		"overflow", "when the queue is full: `drop`, drop-oldest or reset (default drop)",
		field(func(s *Shaping) *shaper.Overflow { return &s.Overflow }, overflows),
		func(s *Shaping) string { return overflows.name(s.Overflow) },
	},
}
