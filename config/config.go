package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/internal/memlimit"
	"github.com/weir/weir/shaper"
)

const (
	// Never is the value of an idle timeout that never expires.
	Never = defaults.Never
	// Forward is the upstream of a proxy whose clients name their destination, by HTTP or SOCKS5.
	Forward = defaults.Forward
	// NoDrain is the value of Config.Drain that resets open connections at once.
	NoDrain time.Duration = -1
	// MaxProxies is the largest number of proxies, and of links, in one configuration.
	MaxProxies = 10_000

	// defaultDrain lets weir stop before Docker kills the process, which Docker does after 10 s.
	defaultDrain = 8 * time.Second
)

// A Config describes everything that one weir process runs.
type Config struct {
	// Drain is how long weir waits for open connections when a proxy is removed or the
	// process stops. Zero means 8 s, and [NoDrain] means no wait.
	Drain time.Duration
	// Memory limits all queued data together, in bytes.
	Memory int64
	// Zone is the time zone of the rules' hours. Nil means the system's zone.
	Zone    *time.Location
	Proxies []Proxy
	Links   []Link
	Admin   Admin
	Cluster Cluster
}

// DrainTime returns how long a drain may take.
func (c *Config) DrainTime() time.Duration { return max(0, cmp.Or(c.Drain, defaultDrain)) }

// MemoryLimit returns the limit on all queued data. The default is at most a quarter of the
// process's memory limit, which leaves room for the garbage collector, the sockets and
// the rest of the program.
func (c *Config) MemoryLimit() int64 {
	if c.Memory != 0 {
		return c.Memory
	}
	return min(shaper.DefaultMemory, memlimit.Bytes()/4)
}

// Clone returns a copy that is not affected by later changes to c.
func (c *Config) Clone() Config {
	clone := *c
	clone.Proxies, clone.Links = slices.Clone(c.Proxies), slices.Clone(c.Links)
	for i := range clone.Proxies {
		p := &clone.Proxies[i]
		p.Ring, p.AcceptProxyProtocol = slices.Clone(p.Ring), slices.Clone(p.AcceptProxyProtocol)
		p.Allow, p.Deny = slices.Clone(p.Allow), slices.Clone(p.Deny)
		if p.Seed != nil {
			p.Seed = new(*p.Seed)
		}
	}
	for _, s := range clone.sections() {
		s.cloneSlices()
	}
	return clone
}

// topKeys are the keys outside any proxy or link.
var topKeys = slices.Concat(processKeys, adminKeys, clusterKeys)

var processKeys = keyTable[Config]{
	{
		name: "drain", help: "the `TIME` to wait for open connections when stopping (default 8s)",
		value: field(func(c *Config) *time.Duration { return &c.Drain }, drainTimes), defaultText: defaultDrain.String(),
	},
	{
		name: "memory", help: "the limit on all queued data: a `SIZE` (default 1GiB, or a quarter of the process's memory limit if that is less)",
		value:          field(func(c *Config) *int64 { return &c.Memory }, notNegative(aboveZero(parseSize)).shownBy(FormatSize)),
		computeDefault: func(c *Config) string { return FormatSize(c.MemoryLimit()) },
	},
	{
		name: "timezone", help: "the time `ZONE` of the rules' hours, like Europe/Paris (default: the system's)",
		value: field(func(c *Config) **time.Location { return &c.Zone }, unrestricted(parseZone)),
	},
}
