package config

import (
	"net/netip"
	"time"

	"github.com/weir/weir/shaper"
)

// A Proxy describes one listening port, its upstream and its limits.
type Proxy struct {
	Name string
	// Listen is host:port, :port for every interface, or a bare port on loopback.
	Listen string
	// Upstream is host:port, which is resolved again for each connection, or [Forward].
	Upstream string
	// Ring lists several upstreams as host:port, in place of Upstream. Consistent hashing
	// assigns each client to one upstream, and to the next if that upstream fails.
	Ring     []string
	Protocol Protocol
	// ForwardToHost lets a forward proxy's clients on other hosts reach this host's
	// loopback and link-local addresses.
	ForwardToHost bool

	// SendProxyProtocol is the version of the PROXY header that is sent to upstreams:
	// 1, 2, or 0 for no header.
	SendProxyProtocol byte
	// AcceptProxyProtocol lists the senders that must start with a PROXY header.
	AcceptProxyProtocol []netip.Prefix

	// Link names the link whose bandwidth the proxy shares with other proxies.
	Link string
	// Weight sets the proxy's fair share of the link. Zero means 1.
	Weight int
	// LinkReverse sends the proxy's up through the link's down, and its down through the link's up.
	LinkReverse bool
	// Cluster enforces Rate, ClientRate and Admit across all instances together.
	Cluster bool

	// Allow and Deny filter clients. Deny takes precedence, and an empty Allow allows everyone.
	Allow, Deny []netip.Prefix
	// Seed seeds the RNG behind every random choice. Nil means a random seed.
	Seed *uint64

	Sharing        shaper.Sharing
	ClientPrefix   shaper.ClientPrefix
	ConnectTimeout time.Duration
	// IdleTimeout defaults to none for TCP, and to two minutes for UDP.
	IdleTimeout          time.Duration
	MaxConnections       int
	MaxClientConnections int
	UDPReplies           int
	Admit                Admission

	// Up shapes the traffic from client to upstream, and Down shapes the replies.
	Up, Down Shaping
	Rules    []Rule

	// ProfilePer says which rate a profile sets, in [Proxy.SetProfile] and in rules.
	ProfilePer Per

	profile     string
	hasAdmitKey bool // The input had an admit table or key, even if only with default values.
}

// Profile returns the name of the proxy's profile, or "" if it has none.
func (p *Proxy) Profile() string { return p.profile }

// Shaping returns the settings of one direction.
func (p *Proxy) Shaping(d Direction) *Shaping { return p.section().shaping(d) }

// Upstreams returns the ring, or else the single upstream.
func (p *Proxy) Upstreams() []string {
	if len(p.Ring) > 0 {
		return p.Ring
	}
	return []string{p.Upstream}
}

// A Protocol is the transport that a proxy relays.
type Protocol uint8

// The protocols.
const (
	TCP Protocol = iota
	UDP
	Both // TCP and UDP on one port, under one set of limits.
)

// HasTCP reports whether p includes TCP.
func (p Protocol) HasTCP() bool { return p != UDP }

// HasUDP reports whether p includes UDP.
func (p Protocol) HasUDP() bool { return p != TCP }

// String returns p as it is written in a file.
func (p Protocol) String() string { return protocols.format(p) }

// A Direction is up or down.
type Direction string

// The directions.
const (
	Up   Direction = "up"   // From client to upstream.
	Down Direction = "down" // From upstream to client.
)

var directions = []Direction{Up, Down}

// Opposite returns the other direction.
func (d Direction) Opposite() Direction {
	if d == Up {
		return Down
	}
	return Up
}
