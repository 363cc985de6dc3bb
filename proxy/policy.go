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

	"github.com/cespare/xxhash/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/cidr"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// maxCached bounds the outcomes that are kept. Rules by chance can combine into
// more than that.
const maxCached = 1 << 14

// A policy evaluates a proxy's lists and rules. It implements [listener.Policy].
type policy struct {
	schedule schedule
	config   *config.Proxy
	place
	bytes       ruleBytes
	allow, deny cidr.Table[struct{}]
	from        cidr.Table[int] // rules, by index

	mu       sync.Mutex
	due      []bool // by rule: its conditions on time hold
	everyone []int  // the rules that are due, and have no from
	refusing bool
	outcomes map[string]*outcome // by protocol and matching rules
}

// A place is what a proxy shares its limits through.
type place struct {
	link *link // or nil
	seat seat
}

// An outcome is what one set of matching rules comes to.
type outcome struct {
	terms listener.ResolvedPolicy
	group string
}

// newPolicy returns a policy, whose schedule the caller must start and stop.
// changed puts new limits for the whole proxy in force, and has every caller ask again.
func newPolicy(c *config.Proxy, at place, bytes ruleBytes, t timing, changed func(up, down shaper.Settings)) *policy {
	p := &policy{config: c, place: at, bytes: bytes}
	p.schedule = schedule{rules: c.Rules, timing: t, changed: func(due []bool) { changed(p.follow(due)) }}
	p.allow.Add(struct{}{}, c.Allow...)
	p.deny.Add(struct{}{}, c.Deny...)
	for i := range c.Rules {
		p.from.Add(i, c.Rules[i].From...)
	}
	return p
}

// follow takes on the rules that are due, and returns the whole proxy's limits.
func (p *policy) follow(due []bool) (_, _ shaper.Settings) {
	up, down := p.resolve(p.schedule.forAll(due))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.due, p.everyone = due, nil
	for i := range due {
		if due[i] && len(p.config.Rules[i].From) == 0 {
			p.everyone = append(p.everyone, i)
		}
	}
	if p.refusing = max(up.State, down.State) == fault.Refuse; p.refusing {
		p.schedule.begin() // no traffic can come to start the clock
	}
	return p.limits(config.Up, &up), p.limits(config.Down, &down)
}

func (p *policy) limits(d config.Direction, s *config.Shaping) shaper.Settings {
	limits := s.Limits(p.config.Sharing)
	limits.Pooled = p.seat.pooled(d)
	if p.link != nil {
		limits.Link, limits.Weight = p.link.direction(p.config.OnLink(d)), p.config.Weight
	}
	return limits
}

// Terms returns whom a caller counts for, and its terms now.
func (p *policy) Resolve(c listener.ConnInfo) (shaper.Client, *listener.ResolvedPolicy) {
	if p.deny.Contains(c.Addr) || len(p.config.Allow) > 0 && !p.allow.Contains(c.Addr) {
		return shaper.Client{}, nil
	}
	p.schedule.begin()
	if p.link != nil {
		p.link.begin()
	}
	p.mu.Lock()
	defer p.mu.Unlock()

	matching := slices.AppendSeq(append(make([]int, 0, 8), p.everyone...), p.from.Matches(c.Addr))
	slices.Sort(matching)
	matching = slices.DeleteFunc(slices.Compact(matching), func(i int) bool { return !p.due[i] || !p.drawn(i, c) })

	o := p.outcome(matching, c.UDP)
	client := shaper.Client{Prefix: p.config.ClientPrefix.Of(c.Addr), Group: o.group}
	if o.terms.LimitKey != "" {
		client.Prefix = netip.Prefix{}
	}
	return client, &o.terms
}

// drawn reports whether a caller has a rule's chance, the same each time. For a rule
// with a name, that holds while others come and go.
func (p *policy) drawn(rule int, c listener.ConnInfo) bool {
	chance := p.config.Rules[rule].Probability()
	return chance >= 1 || fault.Probability(rand.New(rand.NewPCG(c.Seed, xxhash.Sum64String(config.Label(p.config.Rules, rule)))).Float64()) < chance
}

// Refusing reports whether the port should be closed.
func (p *policy) Refusing() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refusing
}

func (p *policy) outcome(rules []int, udp bool) *outcome {
	key := strconv.AppendBool(make([]byte, 0, 32), udp)
	for _, i := range rules {
		key = binary.AppendUvarint(key, uint64(i))
	}
	if o := p.outcomes[string(key)]; o != nil {
		return o
	}

	up, down := p.resolve(rules)
	o := &outcome{terms: listener.ResolvedPolicy{Up: p.course(&up, &down, udp), Down: p.course(&down, &up, udp)}}
	o.terms.MaxConnections = p.config.MaxClientConnections
	// A connection's luck must not change the buckets that it shares with others.
	up, down = p.resolve(slices.DeleteFunc(slices.Clone(rules), func(i int) bool {
		r := &p.config.Rules[i]
		return r.Probability() < 1 && !r.Together && !r.LimitsClients(p.config.ProfilePer)
	}))
	o.terms.Up.Class = o.terms.Up.Class.WithClientsOf(shaper.NewClass(p.limits(config.Up, &up)))
	o.terms.Down.Class = o.terms.Down.Class.WithClientsOf(shaper.NewClass(p.limits(config.Down, &down)))
	var groups, parties []string
	for _, i := range rules {
		// Where a rule gives only some of a client's connections other limits,
		// those need buckets of their own.
		r, label := &p.config.Rules[i], "rule "+config.Label(p.config.Rules, i)
		if r.Together || r.Selective() && r.LimitsClients(p.config.ProfilePer) {
			groups = append(groups, label)
		}
		if r.Together {
			parties = append(parties, label)
		}
		if bytes := p.bytes[r.Name]; bytes != nil {
			o.terms.Up.Counters, o.terms.Down.Counters = append(o.terms.Up.Counters, &bytes[0]), append(o.terms.Down.Counters, &bytes[1])
		}
		o.terms.MaxConnections = cmp.Or(r.MaxClientConnections, o.terms.MaxConnections)
	}
	o.group, o.terms.LimitKey = strings.Join(groups, ", "), strings.Join(parties, ", ")
	if p.outcomes == nil || len(p.outcomes) >= maxCached {
		p.outcomes = make(map[string]*outcome)
	}
	p.outcomes[string(key)] = o
	return o
}

func (p *policy) resolve(rules []int) (up, down config.Shaping) {
	return p.schedule.resolve(p.config.Up, p.config.Down, rules)
}

func (p *policy) course(s, opposite *config.Shaping, udp bool) listener.DirectionPolicy {
	limits, faults := s.Limits(p.config.Sharing), s.Faults(opposite)
	if most := faults.StreamRate(); !udp && most > 0 && (limits.ConnectionRate == 0 || most < limits.ConnectionRate) {
		limits.ConnectionRate = most
	}
	if !udp && faults.Loss >= 1 { // TCP would send again for ever
		faults.State = max(faults.State, fault.Stall)
	}
	if udp { // A UDP flow has no handshake.
		faults.ConnectDelay = 0
	}
	limits.Paused = faults.State == fault.Stall
	return listener.DirectionPolicy{Class: shaper.NewClass(limits), Faults: faults}
}
