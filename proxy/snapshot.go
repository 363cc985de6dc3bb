package proxy

import (
	"cmp"
	"slices"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// A Snapshot is a server's counters and settings at one time.
type Snapshot struct {
	Proxies map[string]Status // by name
	Links   map[string]LinkStatus
	// Memory is the bytes that count against MemoryLimit now.
	Memory, MemoryLimit int64
	// Draining are the connections and flows of proxies that were removed.
	Draining int
	Cluster  *ClusterStatus // or nil
}

// A Status is one proxy's counters, and what is needed to judge or repeat a run.
type Status struct {
	listener.Stats
	Shaped
	Config    config.Proxy // as it was applied
	Addr      string
	PortError error // why it is not open again after state = "refuse"
	Seed      uint64
	Upstreams []listener.UpstreamStats
	// Destinations are the first 20 that a forward proxy has connected to.
	Destinations []string
	// Unreachable are the first 20 that it has failed to connect to.
	Unreachable []string
}

// A LinkStatus is one link's.
type LinkStatus struct {
	Shaped
	Proxies []string
}

// Shaped is what proxies and links have in common.
type Shaped struct {
	// InForce is for all callers, with the rules that apply now and the overrides.
	InForce   Pair[config.Shaping]
	Profile   string // that was applied last of those
	Usage     Pair[shaper.Usage]
	Overrides config.Overrides
	Rules     []RuleStatus // that have a name
}

// A Pair is something of each direction.
type Pair[T any] struct{ Up, Down T }

// Of returns that of one direction.
func (p Pair[T]) Of(d config.Direction) T {
	if d == config.Up {
		return p.Up
	}
	return p.Down
}

// A RuleStatus is one named rule's.
type RuleStatus struct {
	Name string
	Due  bool // its conditions on time hold
	// InForce is for a caller that it applies to, and no other rule picks out.
	InForce   Pair[config.Shaping]
	Bytes     Pair[int64] // delivered while it applied; for a proxy's rule
	Overrides config.Overrides
}

// Snapshot returns the counters. It still works once the server is closed.
func (s *Server) Snapshot() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := Snapshot{
		Proxies: make(map[string]Status, len(s.proxies)), Links: make(map[string]LinkStatus, len(s.links)),
		Memory: s.memory.Used(), MemoryLimit: s.config.MemoryLimit(), Cluster: s.clusterStatus(),
	}
	members, overrides := make(map[string][]string), s.overrides.ByTarget()
	for i := range s.config.Proxies {
		c := &s.config.Proxies[i]
		p := s.proxies[c.Name]
		stats := p.listener.Stats() // first, since it waits for writes under way to be counted
		shaped := newShaped(config.Target{Name: c.Name}, &p.policy.schedule, Pair[config.Shaping]{c.Up, c.Down}, p.ruleBytes, overrides)
		shaped.Usage, shaped.Profile = Pair[shaper.Usage]{p.up.Usage(), p.down.Usage()}, cmp.Or(shaped.Profile, c.Profile())
		snapshot.Proxies[c.Name] = Status{
			Stats: stats, Shaped: shaped, Config: *c, Addr: p.listener.Addr().String(), PortError: p.listener.PortError(),
			Seed: p.seed, Upstreams: p.listener.Upstreams(), Destinations: p.listener.Destinations(), Unreachable: p.listener.Unreachable(),
		}
		members[c.Link] = append(members[c.Link], c.Name)
	}
	for name, l := range s.links {
		shaped := newShaped(config.Target{Link: true, Name: name}, l.schedule.Load(), Pair[config.Shaping]{l.config.Up, l.config.Down}, nil, overrides)
		shaped.Usage = Pair[shaper.Usage]{l.up.Usage(), l.down.Usage()}
		snapshot.Links[name] = LinkStatus{shaped, members[name]}
	}
	for p := range s.draining {
		stats := p.listener.Stats()
		snapshot.Draining += stats.Connections + stats.Flows
	}
	return snapshot
}

func newShaped(t config.Target, schedule *schedule, base Pair[config.Shaping], bytes ruleBytes, overrides map[config.Target]config.Overrides) Shaped {
	due := schedule.dueNow()
	forAll, shaped := schedule.forAll(due), Shaped{Overrides: overrides[t].Of(t)}
	shaped.InForce.Up, shaped.InForce.Down = schedule.resolve(base.Up, base.Down, forAll)
	for _, i := range forAll {
		shaped.Profile = cmp.Or(schedule.rules[i].Profile(), shaped.Profile)
	}
	up, down := config.ResolveEach(config.Up, base.Up, schedule.rules, forAll), config.ResolveEach(config.Down, base.Down, schedule.rules, forAll)
	for i := range schedule.rules {
		if t.Rule = schedule.rules[i].Name; t.Rule == "" {
			continue
		}
		r := RuleStatus{Name: t.Rule, Due: due[i], InForce: Pair[config.Shaping]{up[i], down[i]}, Overrides: overrides[t].Of(t)}
		if b := bytes[r.Name]; b != nil {
			r.Bytes = Pair[int64]{b[0].Load(), b[1].Load()}
		}
		shaped.Rules = append(shaped.Rules, r)
	}
	return shaped
}

// A Client is what one client of a proxy has had in the last second.
type Client struct {
	Name        string
	Rate        Pair[shaper.Rate]
	Connections int // with its flows, open now
}

// Busiest returns up to n clients of a proxy, by their faster direction.
func (s *Server) Busiest(name string, n int) []Client {
	s.mu.Lock()
	p := s.proxies[name]
	s.mu.Unlock()
	if p == nil {
		return nil
	}
	var clients []Client
	met := make(map[shaper.Client]bool)
	for _, u := range append(p.up.Busiest(n), p.down.Busiest(n)...) {
		if !met[u.Client] {
			met[u.Client] = true
			clients = append(clients, Client{u.Client.String(), Pair[shaper.Rate]{p.up.ClientUsage(u.Client).Rate, p.down.ClientUsage(u.Client).Rate}, u.Flows})
		}
	}
	slices.SortFunc(clients, func(a, b Client) int {
		return cmp.Or(cmp.Compare(max(b.Rate.Up, b.Rate.Down), max(a.Rate.Up, a.Rate.Down)), cmp.Compare(a.Name, b.Name))
	})
	return clients[:min(len(clients), n)]
}
