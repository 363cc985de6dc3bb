package config

import (
	"cmp"
	"strconv"
	"time"

	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// A key is one setting of a T. It is declared once, here, and serves the file,
// the flags and the listing.
type key[T any] struct {
	name string
	// help describes the flag. A word in backquotes names its value.
	help string
	set  func(to *T, text string) error
	// show returns the value in force, or is nil if another key shows it.
	show func(*T) string
}

// field returns the setter that parses text into a field.
func field[T, V any](at func(*T) *V, parse func(string) (V, error)) func(*T, string) error {
	return func(to *T, text string) error {
		v, err := parse(text)
		if err == nil {
			*at(to) = v
		}
		return err
	}
}

var (
	protocols = choices[Protocol]{{"tcp", TCP}, {"udp", UDP}, {"both", Both}}
	sharings  = choices[shaper.Sharing]{{"fair", shaper.Fair}, {"fifo", shaper.FIFO}}
	overflows = choices[shaper.Overflow]{{"drop", shaper.Drop}, {"drop-oldest", shaper.DropOldest}, {"reset", shaper.Reset}}
)

var topKeys = []key[Config]{
	{
		"drain", "how long a stop waits for open connections: a `TIME` (default 8s)",
		field(func(c *Config) *time.Duration { return &c.Drain }, ParseDuration),
		func(c *Config) string { return c.Drain.String() },
	},
	{
		"memory", "the bound on all queued data: a `SIZE` (default 1GiB)",
		field(func(c *Config) *int64 { return &c.Memory }, aboveZero(ParseSize)),
		func(c *Config) string { return FormatSize(cmp.Or(c.Memory, DefaultMemory)) },
	},
}

var proxyKeys = []key[Proxy]{
	{
		"listen", "the `ADDRESS` to listen on: host:port, :port for every interface, or a port of loopback",
		field(func(p *Proxy) *string { return &p.Listen }, parseListen),
		func(p *Proxy) string { return p.Listen + " (" + Reach(p.Listen) + ")" },
	},
	{
		"upstream", "the `HOST:PORT` to relay to",
		field(func(p *Proxy) *string { return &p.Upstream }, parseUpstream),
		func(p *Proxy) string { return p.Upstream },
	},
	{
		"protocol", "`tcp`, udp or both (default tcp; both in the demo)",
		field(func(p *Proxy) *Protocol { return &p.Protocol }, protocols.parse),
		func(p *Proxy) string { return p.Protocol.String() },
	},
	{
		"sharing", "`fair`, by client and then by connection, or fifo (default fair)",
		func(p *Proxy, text string) (err error) {
			p.Up.Sharing, err = sharings.parse(text)
			p.Down.Sharing = p.Up.Sharing
			return err
		},
		func(p *Proxy) string { return sharings.name(p.Down.Sharing) },
	},
	{
		"client_prefix.ipv4", "the leading `BITS` of an IPv4 address that make one client (default 32)",
		field(func(p *Proxy) *int { return &p.ClientPrefix.IPv4 }, countUpTo(32)),
		func(p *Proxy) string { return strconv.Itoa(p.ClientPrefix.OrDefault().IPv4) },
	},
	{
		"client_prefix.ipv6", "the leading `BITS` of an IPv6 address that make one client (default 64)",
		field(func(p *Proxy) *int { return &p.ClientPrefix.IPv6 }, countUpTo(128)),
		func(p *Proxy) string { return strconv.Itoa(p.ClientPrefix.OrDefault().IPv6) },
	},
	{
		"connect_timeout", "the `TIME` to wait for the upstream (default 10s)",
		field(func(p *Proxy) *time.Duration { return &p.ConnectTimeout }, aboveZero(ParseDuration)),
		func(p *Proxy) string { return cmp.Or(p.ConnectTimeout, listener.DefaultConnectTimeout).String() },
	},
	{
		"idle_timeout", "end what has been idle for this `TIME`; 0 is never (default: never for TCP, 2m for UDP)",
		field(func(p *Proxy) *time.Duration { return &p.IdleTimeout }, parseIdleTimeout),
		showIdleTimeout,
	},
	{
		"max_connections", "the most TCP connections and UDP flows at once: a `COUNT` (default: what the system allows)",
		field(func(p *Proxy) *int { return &p.MaxConnections }, countUpTo(maxCount)),
		func(p *Proxy) string { return countOr(p.MaxConnections, "what the system allows") },
	},
	{
		"udp_replies", "end a UDP flow once each datagram has had this `COUNT` of replies; 1 for DNS",
		field(func(p *Proxy) *int { return &p.UDPReplies }, countUpTo(1<<16)),
		func(p *Proxy) string { return countOr(p.UDPReplies, "any number") },
	},
}

type settings = shaper.Settings

var shapingKeys = []key[settings]{
	{
		"rate", "the `RATE` of all connections together, like 10mbit or 1.5MB/s",
		field(func(s *settings) *shaper.Rate { return &s.Rate }, ParseRate),
		func(s *settings) string { return formatBucket(s.Levels().Total) },
	},
	{
		"client_rate", "the `RATE` of each client",
		field(func(s *settings) *shaper.Rate { return &s.ClientRate }, ParseRate),
		func(s *settings) string { return formatBucket(s.Levels().Client) },
	},
	{
		"connection_rate", "the `RATE` of each connection or UDP flow",
		field(func(s *settings) *shaper.Rate { return &s.ConnectionRate }, ParseRate),
		func(s *settings) string { return formatBucket(s.Levels().Connection) },
	},
	{
		"packet_rate", "the datagrams of all flows together: a `COUNT/TIME` like 500/s",
		field(func(s *settings) *shaper.PacketRate { return &s.PacketRate }, ParsePacketRate),
		func(s *settings) string { return formatPacketBucket(s.Levels().Total) },
	},
	{
		"client_packet_rate", "the datagrams of each client: a `COUNT/TIME`",
		field(func(s *settings) *shaper.PacketRate { return &s.ClientPacketRate }, ParsePacketRate),
		func(s *settings) string { return formatPacketBucket(s.Levels().Client) },
	},
	{
		"packet_burst", "the `COUNT` of datagrams that an idle bucket saves up (default 5ms of them, at least 1)",
		field(func(s *settings) *int { return &s.PacketBurst }, countUpTo(maxCount)),
		nil,
	},
	{
		"burst", "what an idle bucket saves up: a `SIZE` or a time (default 5ms, at least 1500B)",
		field(func(s *settings) *shaper.Amount { return &s.Burst }, amount(false)),
		nil,
	},
	{
		"queue", "what may wait behind a bucket: a `SIZE`, a time or \"N packets\" (default 100ms, at least 15kB)",
		field(func(s *settings) *shaper.Amount { return &s.Queue }, amount(true)),
		nil,
	},
	{
		"overflow", "when the queue is full: `drop`, drop-oldest or reset (default drop)",
		field(func(s *settings) *shaper.Overflow { return &s.Overflow }, overflows.parse),
		func(s *settings) string { return overflows.name(s.Overflow) },
	},
}
