package proxy

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/cidr"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// maxCached bounds the cache of a policy. The bound is needed because n rules with a
// chance can match in 2^n combinations.
const maxCached = 1 << 14

// A policy evaluates a proxy's allow list, deny list and rules for each connection and
// flow. It implements [listener.Policy]. A changed configuration gets a new policy.
type policy struct {
	config        *config.Proxy
	shared        sharedLimits
	schedule      *schedule
	ruleBytes     ruleBytes
	allow, deny   cidr.Table[struct{}]
	rulesBySource cidr.Table[int] // This maps each prefix in a rule's from key to the rule's index.
	refusing      atomic.Bool

	mu        sync.Mutex             // mu guards the remaining fields. [Server] gives the lock order.
	active    []bool                 // This says, by index, whether a rule's time conditions hold.
	anySource []int                  // These are the indexes of the active rules without a from key.
	cache     map[string]*resolution // The key encodes the protocol and the matching rules.
}

// sharedLimits says with whom a proxy shares its limits: with other proxies on a link, and
// with other instances in a cluster.
type sharedLimits struct {
	link    *link // This is nil if the proxy is on no link.
	cluster clusterScope
}

// A resolution is the immutable result of one combination of matching rules.
type resolution struct {
	policy listener.ResolvedPolicy
	group  string // This becomes [shaper.Client.Group].
}

// newPolicy returns a policy for c. The caller must start the policy, and later stop its schedule.
func newPolicy(c *config.Proxy, shared sharedLimits, bytes ruleBytes, s *schedule) *policy {
	p := &policy{config: c, shared: shared, ruleBytes: bytes, schedule: s}
	p.allow.Add(struct{}{}, c.Allow...)
	p.deny.Add(struct{}{}, c.Deny...)
	for i := range c.Rules {
		p.rulesBySource.Add(i, c.Rules[i].From...)
	}
	return p
}

// start starts the policy's schedule. It calls onChange with the limits of the whole proxy,
// once before it returns, and again whenever the set of active rules changes.
func (p *policy) start(onChange func(up, down shaper.Settings)) {
	p.schedule.onChange = func(active []bool, shaping Pair[config.Shaping]) {
		p.setActive(active)
		p.refusing.Store(max(shaping.Up.State, shaping.Down.State) == fault.Refuse)
		if p.Refusing() {
			p.schedule.startClock() // The port is closed, so no traffic can start the clock.
		}
		onChange(p.limits(config.Up, &shaping.Up), p.limits(config.Down, &shaping.Down))
	}
	p.schedule.evaluate()
}

// setActive records the active rules for later calls of Resolve.
func (p *policy) setActive(active []bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active, p.anySource = active, nil
	for i := range active {
		if active[i] && len(p.config.Rules[i].From) == 0 {
			p.anySource = append(p.anySource, i)
		}
	}
}

// limits returns the shaper settings for one direction of the proxy.
func (p *policy) limits(d config.Direction, s *config.Shaping) shaper.Settings {
	limits := s.Limits(p.config.Sharing)
	limits.Pooled = p.shared.cluster.pooled(d)
	if link := p.shared.link; link != nil {
		limits.Link, limits.Weight = link.shapers.Of(p.config.OnLink(d)), p.config.Weight
	}
	return limits
}

// Refusing reports whether the proxy's port should be closed.
func (p *policy) Refusing() bool { return p.refusing.Load() }

// Resolve returns the client whose buckets a connection or flow is charged to, and the
// resolved policy that applies to it now. The resolved policy is nil if the source is denied.
func (p *policy) Resolve(conn listener.ConnInfo) (shaper.Client, *listener.ResolvedPolicy) {
	if p.deny.Contains(conn.Addr) || len(p.config.Allow) > 0 && !p.allow.Contains(conn.Addr) {
		return shaper.Client{}, nil
	}
	p.schedule.startClock()
	if link := p.shared.link; link != nil {
		link.schedule.Load().startClock()
	}
	p.mu.Lock()
	defer p.mu.Unlock()

	matching := make([]int, 0, 8) // A constant capacity keeps the slice on the stack.
	matching = append(matching, p.anySource...)
	matching = slices.AppendSeq(matching, p.rulesBySource.Matches(conn.Addr))
	slices.Sort(matching)
	matching = slices.Compact(matching)
	matching = slices.DeleteFunc(matching, func(i int) bool { return !p.active[i] || !p.selectedByChance(i, conn) })

	r := p.cachedResolution(matching, conn.UDP)
	client := shaper.Client{Prefix: p.config.ClientPrefix.Of(conn.Addr), Group: r.group}
	if r.policy.LimitKey != "" { // A rule with together = true makes all of its sources one client.
		client.Prefix = netip.Prefix{}
	}
	return client, &r.policy
}

// selectedByChance reports whether a rule's chance selects a connection. The RNG is seeded
// from the connection and the rule's label, so the answer is the same on every call. For a
// named rule, the answer also stays the same when other rules are added or removed.
func (p *policy) selectedByChance(rule int, conn listener.ConnInfo) bool {
	chance := p.config.Rules[rule].Probability()
	if chance >= 1 {
		return true
	}
	rng := rand.New(rand.NewPCG(conn.Seed, xxhash.Sum64String(config.Label(p.config.Rules, rule))))
	return fault.Probability(rng.Float64()) < chance
}

// cachedResolution memoizes newResolution. The caller must hold mu.
func (p *policy) cachedResolution(rules []int, udp bool) *resolution {
	key := strconv.AppendBool(make([]byte, 0, 32), udp)
	for _, i := range rules {
		key = binary.AppendUvarint(key, uint64(i))
	}
	r := p.cache[string(key)]
	if r == nil {
		if p.cache == nil || len(p.cache) >= maxCached {
			p.cache = make(map[string]*resolution)
		}
		r = p.newResolution(rules, udp)
		p.cache[string(key)] = r
	}
	return r
}

// newResolution applies the rules with the given indexes in order, so that later rules win.
func (p *policy) newResolution(rules []int, udp bool) *resolution {
	shaping := p.schedule.resolve(rules)
	// All connections of a client share its buckets. A rule that selects connections by
	// chance must therefore not affect those buckets, unless the rule has buckets of its own.
	clientShaping := p.schedule.resolve(slices.DeleteFunc(slices.Clone(rules), func(i int) bool {
		return p.config.Rules[i].Probability() < 1 && !p.hasOwnBuckets(&p.config.Rules[i])
	}))
	resolved := listener.ResolvedPolicy{
		Up:             p.directionPolicy(config.Up, &shaping.Up, &shaping.Down, &clientShaping.Up, udp),
		Down:           p.directionPolicy(config.Down, &shaping.Down, &shaping.Up, &clientShaping.Down, udp),
		MaxConnections: p.config.MaxClientConnections,
	}
	var groups, limitKeys []string
	for _, i := range rules {
		r, label := &p.config.Rules[i], "rule "+config.Label(p.config.Rules, i)
		if p.hasOwnBuckets(r) {
			groups = append(groups, label)
		}
		if r.Together {
			limitKeys = append(limitKeys, label)
		}
		if bytes := p.ruleBytes[r.Name]; bytes != nil {
			resolved.Up.Counters = append(resolved.Up.Counters, &bytes.Up)
			resolved.Down.Counters = append(resolved.Down.Counters, &bytes.Down)
		}
		resolved.MaxConnections = cmp.Or(r.MaxClientConnections, resolved.MaxConnections)
	}
	resolved.LimitKey = strings.Join(limitKeys, ", ")
	return &resolution{resolved, strings.Join(groups, ", ")}
}

// hasOwnBuckets reports whether the connections that r matches get separate client buckets.
// They do if r has together = true, or if r sets client limits on a subset of a client's connections.
func (p *policy) hasOwnBuckets(r *config.Rule) bool {
	return r.Together || r.Selective() && r.LimitsClients(p.config.ProfilePer)
}

// directionPolicy returns the limits and impairments of direction d. They come from s, except
// that the round trip also depends on opposite, and the limits for each client come from client.
func (p *policy) directionPolicy(d config.Direction, s, opposite, client *config.Shaping, udp bool) listener.DirectionPolicy {
	limits, faults := s.Limits(p.config.Sharing), s.Faults(opposite)
	if udp {
		faults.ConnectDelay = 0 // A UDP flow has no handshake.
	} else {
		// A relay cannot drop TCP segments, so it emulates loss with the rate that TCP would reach.
		if rate := faults.StreamRate(); rate > 0 && (limits.ConnectionRate == 0 || rate < limits.ConnectionRate) {
			limits.ConnectionRate = rate
		}
		if faults.Loss >= 1 { // TCP would retransmit forever.
			faults.State = max(faults.State, fault.Stall)
		}
	}
	limits.Paused = faults.State == fault.Stall
	class := shaper.NewClass(limits).WithClientsOf(shaper.NewClass(p.limits(d, client)))
	return listener.DirectionPolicy{Class: class, Faults: faults}
}
