package proxy

import (
	"cmp"
	"slices"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// A Snapshot holds a server's counters and settings at one moment.
type Snapshot struct {
	// Proxies and Links are indexed by name.
	Proxies map[string]Status
	Links   map[string]LinkStatus
	// Memory is the number of bytes that count against MemoryLimit.
	Memory, MemoryLimit int64
	// Draining is the number of open connections and flows of proxies that were removed.
	Draining int
	// Cluster is nil if the server is in no cluster.
	Cluster *ClusterStatus
}

// A Status holds one proxy's counters and settings.
type Status struct {
	listener.Stats
	Shaped
	// Config is the proxy's configuration, without the overrides.
	Config config.Proxy
	Addr   string
	// PortError says why the port could not be opened again after state = "refuse".
	PortError error
	// Seed is the seed of the proxy's RNG. Configuring the same seed repeats a run.
	Seed      uint64
	Upstreams []listener.UpstreamStats
	// Destinations lists the first 20 destinations that a forward proxy has connected to.
	Destinations []string
	// Unreachable lists the first 20 destinations that a forward proxy has failed to connect to.
	Unreachable []string
}

// A LinkStatus holds one link's counters and settings.
type LinkStatus struct {
	Shaped
	// Proxies has the names of the proxies on the link.
	Proxies []string
}

// Shaped holds the fields that the statuses of proxies and links have in common.
type Shaped struct {
	// InForce is the shaping after the overrides, and after the active rules that match
	// every connection.
	InForce Pair[config.Shaping]
	// Profile is the name of the last profile that was applied to InForce, if any.
	Profile   string
	Usage     Pair[shaper.Usage]
	Overrides config.Overrides
	// Rules lists only the rules that have a name.
	Rules []RuleStatus
}

// A Pair holds one value for each direction.
type Pair[T any] struct{ Up, Down T }

// Of returns the value for direction d.
func (p Pair[T]) Of(d config.Direction) T {
	if d == config.Up {
		return p.Up
	}
	return p.Down
}

// A RuleStatus holds one named rule's counters and settings.
type RuleStatus struct {
	Name string
	// Due is true while the rule's time conditions hold: after, for, every and hours.
	Due bool
	// InForce is the shaping for a connection that matches this rule, and no other rule
	// with a from or a chance key.
	InForce Pair[config.Shaping]
	// Bytes counts what was delivered while the rule applied. It is zero for a link's rule.
	Bytes     Pair[int64]
	Overrides config.Overrides
}

// Snapshot returns the present counters and settings. It also works after the server is closed.
func (s *Server) Snapshot() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := Snapshot{
		Proxies: make(map[string]Status, len(s.proxies)), Links: make(map[string]LinkStatus, len(s.links)),
		Memory: s.memory.Used(), MemoryLimit: s.config.MemoryLimit(),
	}
	if s.member != nil {
		snapshot.Cluster = new(s.member.Status())
	}
	overrides := s.overrides.ByTarget()
	proxiesByLink := make(map[string][]string)
	for i := range s.config.Proxies {
		c := &s.config.Proxies[i]
		p := s.proxies[c.Name]
		stats := p.listener.Stats() // Stats comes first, because it waits until writes in progress are counted.
		shaped := newShaped(config.Target{Name: c.Name}, p.policy.schedule, p.ruleBytes, overrides)
		shaped.Usage = Pair[shaper.Usage]{p.up.Usage(), p.down.Usage()}
		shaped.Profile = cmp.Or(shaped.Profile, c.Profile())
		snapshot.Proxies[c.Name] = Status{
			Stats: stats, Shaped: shaped, Config: *c, Addr: p.listener.Addr().String(), PortError: p.listener.PortError(),
			Seed: p.seed, Upstreams: p.listener.Upstreams(), Destinations: p.listener.Destinations(), Unreachable: p.listener.Unreachable(),
		}
		proxiesByLink[c.Link] = append(proxiesByLink[c.Link], c.Name)
	}
	for name, l := range s.links {
		shaped := newShaped(config.Target{Link: true, Name: name}, l.schedule.Load(), nil, overrides)
		shaped.Usage = Pair[shaper.Usage]{l.shapers.Up.Usage(), l.shapers.Down.Usage()}
		snapshot.Links[name] = LinkStatus{shaped, proxiesByLink[name]}
	}
	for p := range s.draining {
		stats := p.listener.Stats()
		snapshot.Draining += stats.Connections + stats.Flows
	}
	return snapshot
}

// newShaped describes the proxy or link t, whose schedule is s. It leaves Usage to the caller.
func newShaped(t config.Target, s *schedule, bytes ruleBytes, overrides map[config.Target]config.Overrides) Shaped {
	active := s.activeNow()
	general := s.generalRules(active)
	shaped := Shaped{InForce: s.resolve(general), Overrides: overrides[t].Of(t)}
	for _, i := range general {
		shaped.Profile = cmp.Or(s.rules[i].Profile(), shaped.Profile)
	}
	up := config.ResolveEach(config.Up, s.base.Up, s.rules, general)
	down := config.ResolveEach(config.Down, s.base.Down, s.rules, general)
	for i := range s.rules {
		t.Rule = s.rules[i].Name
		if t.Rule == "" {
			continue
		}
		r := RuleStatus{Name: t.Rule, Due: active[i], InForce: Pair[config.Shaping]{up[i], down[i]}, Overrides: overrides[t].Of(t)}
		if b := bytes[r.Name]; b != nil {
			r.Bytes = Pair[int64]{b.Up.Load(), b.Down.Load()}
		}
		shaped.Rules = append(shaped.Rules, r)
	}
	return shaped
}

// A Client describes the traffic of one client of a proxy.
type Client struct {
	Name string
	// Rate is measured over the last second.
	Rate Pair[shaper.Rate]
	// Connections is the number of the client's open connections and flows.
	Connections int
}

// Busiest returns up to n clients of the named proxy, fastest first. Each client is ranked by
// the faster of its two directions.
func (s *Server) Busiest(name string, n int) []Client {
	s.mu.Lock()
	p := s.proxies[name]
	s.mu.Unlock()
	if p == nil {
		return nil
	}
	var clients []Client
	seen := make(map[shaper.Client]bool)
	for _, u := range append(p.up.Busiest(n), p.down.Busiest(n)...) {
		if !seen[u.Client] {
			seen[u.Client] = true
			rate := Pair[shaper.Rate]{p.up.ClientUsage(u.Client).Rate, p.down.ClientUsage(u.Client).Rate}
			clients = append(clients, Client{u.Client.String(), rate, u.Flows})
		}
	}
	slices.SortFunc(clients, func(a, b Client) int {
		return cmp.Or(cmp.Compare(max(b.Rate.Up, b.Rate.Down), max(a.Rate.Up, a.Rate.Down)), cmp.Compare(a.Name, b.Name))
	})
	return clients[:min(len(clients), n)]
}
