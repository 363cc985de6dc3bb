// Package config describes proxies, and reads that description from a TOML file
// or from flags.
//
//	cfg, err := config.Parse("weir.toml", []byte(`
//		[proxy.web]
//		listen = 8080
//		upstream = "app.internal:80"
//		down.rate = "10mbit"
//	`))
//
// A [Config] may also be written as a Go value, where a zero field stands for
// the default. Reading is strict, and reports all problems at once as [Errors].
package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/internal/memlimit"
	"github.com/weir/weir/shaper"
)

// Defaults of the top-level keys.
const (
	// DefaultDrain ends a stop before Docker would kill the process, at 10 s.
	DefaultDrain = 8 * time.Second
	// DefaultMemory holds unless the process is limited to less than four times that.
	DefaultMemory = shaper.DefaultMemory
)

// Never is an idle timeout that does not come.
const Never = defaults.Never

// Forward is the upstream of a proxy whose clients name their destination, by HTTP or SOCKS5.
const Forward = defaults.Forward

// A Config is all that one weir runs.
type Config struct {
	// Drain is how long a proxy that is removed, or the command when it is stopped,
	// waits for open connections. NoDrain is not at all.
	Drain time.Duration
	// Memory bounds all queued data together, in bytes.
	Memory int64
	// Zone is where the hours of rules are meant. Nil is the system's.
	Zone    *time.Location
	Proxies []Proxy
	Links   []Link
	Admin   Admin
	Cluster Cluster
}

// NoDrain resets open connections at once.
const NoDrain time.Duration = -1

// DrainTime returns how long a drain may take.
func (c *Config) DrainTime() time.Duration { return max(0, cmp.Or(c.Drain, DefaultDrain)) }

// MemoryLimit returns the bound on all queued data. The default leaves most of a limited process's
// memory to the garbage collector, the sockets and the rest of the program.
func (c *Config) MemoryLimit() int64 {
	if c.Memory != 0 {
		return c.Memory
	}
	return min(DefaultMemory, memlimit.Bytes()/4)
}

// Clone returns a copy that later changes to c do not reach.
func (c *Config) Clone() Config {
	clone := *c
	clone.Proxies, clone.Links = slices.Clone(c.Proxies), slices.Clone(c.Links)
	for i := range clone.Proxies {
		p := &clone.Proxies[i]
		p.holder().unshare()
		p.Ring, p.AcceptProxyProtocol = slices.Clone(p.Ring), slices.Clone(p.AcceptProxyProtocol)
		p.Allow, p.Deny = slices.Clone(p.Allow), slices.Clone(p.Deny)
		if p.Seed != nil {
			p.Seed = new(*p.Seed)
		}
	}
	for i := range clone.Links {
		clone.Links[i].holder().unshare()
	}
	return clone
}

// A Protocol is what a proxy carries.
type Protocol uint8

// The protocols.
const (
	TCP Protocol = iota
	UDP
	Both // on one port, under one set of limits
)

// HasTCP reports whether p includes TCP.
func (p Protocol) HasTCP() bool { return p != UDP }

// HasUDP reports whether p includes UDP.
func (p Protocol) HasUDP() bool { return p != TCP }

// String returns p as a file spells it.
func (p Protocol) String() string { return protocols.name(p) }

// A Proxy is one port, its upstream, and its limits.
type Proxy struct {
	Name string
	// Listen is host:port, :port for every interface, or a port of loopback.
	Listen string
	// Upstream is host:port, and is resolved anew for each connection. Or it is
	// [Forward].
	Upstream string
	// Ring is several of host:port, in place of Upstream. Each client has its own
	// among them, and goes on to the next if that fails.
	Ring     []string
	Protocol Protocol
	// ForwardToHost lets a forward proxy's clients on other hosts reach this host's
	// loopback and link-local addresses.
	ForwardToHost bool

	// SendProxyProtocol is the version of the header that upstreams get: 1, 2, or 0
	// for none. AcceptProxyProtocol are the senders that must give one.
	SendProxyProtocol   byte
	AcceptProxyProtocol []netip.Prefix

	// Link names the one that the proxy draws on, with a share by Weight. Under
	// LinkReverse its up uses the link's down, and the reverse.
	Link        string
	Weight      int
	LinkReverse bool
	// Cluster has Rate, ClientRate and Admit hold across all instances.
	Cluster bool

	// Deny wins over Allow. Without Allow, everyone is allowed.
	Allow, Deny []netip.Prefix
	// Seed is of every random choice. Nil picks one.
	Seed *uint64

	Sharing        shaper.Sharing
	ClientPrefix   shaper.ClientPrefix
	ConnectTimeout time.Duration
	// IdleTimeout defaults to none for TCP, and two minutes for UDP.
	IdleTimeout          time.Duration
	MaxConnections       int
	MaxClientConnections int
	UDPReplies           int
	Admit                Admission

	// Up shapes what goes from client to upstream, and Down what comes back.
	Up, Down Shaping
	Rules    []Rule

	// ProfilePer is for [Proxy.SetProfile], and for rules with a profile.
	ProfilePer Per
	profile    string
	admits     bool // a key of admit was given
}

// Profile returns the name of the preset that p was given, if any.
func (p *Proxy) Profile() string { return p.profile }

// A Direction is up or down.
type Direction string

// The directions.
const (
	Up   Direction = "up"
	Down Direction = "down"
)

// Opposite returns the other direction.
func (d Direction) Opposite() Direction {
	if d == Up {
		return Down
	}
	return Up
}

var directions = [...]Direction{Up, Down}

// Shaping returns the settings of one direction.
func (p *Proxy) Shaping(d Direction) *Shaping { return p.holder().shaping(d) }

// Upstreams returns the ring, or else the one upstream.
func (p *Proxy) Upstreams() []string {
	if len(p.Ring) > 0 {
		return p.Ring
	}
	return []string{p.Upstream}
}

// A holder is what proxies and links have in common.
type holder struct {
	path     path
	up, down *Shaping
	rules    *[]Rule
	proxy    *Proxy // nil for a link
}

func (p *Proxy) holder() holder { return holder{path{"proxy", p.Name}, &p.Up, &p.Down, &p.Rules, p} }

func (h holder) shaping(d Direction) *Shaping {
	if d == Up {
		return h.up
	}
	return h.down
}

// unshare gives h its own copies of the slices in its shaping and its rules. A rule's
// changes are never modified, so they are only clipped, which makes an append copy them.
func (h holder) unshare() {
	h.up.MoreCuts, h.down.MoreCuts, *h.rules = slices.Clone(h.up.MoreCuts), slices.Clone(h.down.MoreCuts), slices.Clone(*h.rules)
	for i := range *h.rules {
		r := &(*h.rules)[i]
		r.From, r.changes = slices.Clone(r.From), slices.Clip(r.changes)
	}
}

func (h holder) rulePath(i int) path { return path{h.path[0], h.path[1], fmt.Sprintf("rule[%d]", i+1)} }

// shapingKeys returns those that h takes.
func (h holder) shapingKeys() []key[Shaping] {
	if h.proxy == nil {
		return linkKeys
	}
	return shapingKeys
}
