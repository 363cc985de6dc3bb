package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/shaper"
)

const maxWeight = 10_000

// A Link is a line that several proxies draw on.
type Link struct {
	Name string
	// Of each direction, a link takes only Rate, Trace, Burst and Queue.
	Up, Down Shaping
	// Rules have conditions on time only.
	Rules []Rule
	// Cluster has Rate hold across all instances.
	Cluster bool
}

func (l *Link) holder() holder { return holder{path{"link", l.Name}, &l.Up, &l.Down, &l.Rules, nil} }

// Shaping returns the settings of one direction.
func (l *Link) Shaping(d Direction) *Shaping { return l.holder().shaping(d) }

// AddRule is like [Proxy.AddRule].
func (l *Link) AddRule(text string) error {
	b := newBuilder("")
	b.config.Links = []Link{*l}
	return b.addRule(b.config.Links[0].holder(), &l.Rules, text)
}

// LinkLimits returns what a link does of s.
func (s *Shaping) LinkLimits() shaper.LinkSettings {
	return shaper.LinkSettings{Rate: s.Rate, Trace: s.Trace, Burst: s.Burst, Queue: s.Queue}
}

// OnLink returns the direction of its link that p's own direction d uses, or the
// other way round.
func (p *Proxy) OnLink(d Direction) Direction {
	if p.LinkReverse {
		return d.Opposite()
	}
	return d
}

var (
	linkKeys     = only(limitKeys, "rate", "trace", "burst", "queue")
	linkRuleKeys = only(ruleKeys, "name", "hours", "after", "for", "every")
)

func only[T any](keys []key[T], wanted ...string) []key[T] {
	return slices.DeleteFunc(slices.Clone(keys), func(k key[T]) bool { return !slices.Contains(wanted, k.name) })
}

// members returns the proxies on each link, by its name.
func (c *Config) members() map[string][]*Proxy {
	members := make(map[string][]*Proxy)
	for i := range c.Proxies {
		p := &c.Proxies[i]
		members[p.Link] = append(members[p.Link], p)
	}
	return members
}

func (c *Config) linkProblems() (all []problem) {
	members, named := c.members(), make(map[string]bool)
	for i := range c.Links {
		l := &c.Links[i]
		ch := checker{l.holder().path, &all}
		ch.check(l.Name == "" || named[l.Name], "each link needs a name of its own")
		named[l.Name] = true
		ch.absent(members[l.Name] == nil, fmt.Sprintf("no proxy uses it: give one link = %s, or remove it", quote(l.Name)))
		l.holder().check(&all)
		for _, d := range directions {
			s := l.Shaping(d)
			ch.check(!reflect.DeepEqual(*s, Shaping{Rate: s.Rate, Trace: s.Trace, Burst: s.Burst, Queue: s.Queue}), "takes only rate, trace, burst and queue", string(d))
			ranked := func(p *Proxy) bool { return p.Weight > 1 || p.Shaping(p.OnLink(d)).Guarantee > 0 }
			ch.check(s.Queue.Unit != shaper.DefaultUnit && s.Queue.N == 0 && slices.ContainsFunc(members[l.Name], ranked),
				`lets nothing wait, so weights and guarantees would have nothing to put in order: give it a little, like "10ms"`, string(d), "queue")
			overbooked := l.overbooked(d, members[l.Name])
			ch.absent(overbooked != "", overbooked, string(d), "rate")
		}
	}
	for _, p := range c.Proxies {
		if p.Link == "" || named[p.Link] {
			continue
		}
		fix := fmt.Sprintf("add a table [%s] with its rate", path{"link", p.Link})
		if len(all) < maxShown {
			if guess := Closest(p.Link, slices.Sorted(maps.Keys(named))); guess != "" {
				fix = fmt.Sprintf("did you mean %s?", quote(guess))
			}
		}
		checker{p.holder().path, &all}.absent(true, quote(p.Link)+" is no link: "+fix, "link")
	}
	return all
}

// A promise is a link's rate, or a proxy's guarantee on it, over time.
type promise struct {
	base  Shaping
	d     Direction
	rules []*Rule // those that change it
}

func newPromise(h holder, d Direction, keys ...string) promise {
	p := promise{base: *h.shaping(d), d: d}
	for i := range *h.rules {
		if r := &(*h.rules)[i]; slices.ContainsFunc(r.changes, func(c change) bool { return c.direction == d && slices.Contains(keys, c.key) }) {
			p.rules = append(p.rules, r)
		}
	}
	return p
}

// worst returns the worst figure at a time of the week. A rule that counts from
// the first traffic may or may not apply then.
func (p promise) worst(at time.Time, figure func(*Shaping) shaper.Rate, worse func(a, b shaper.Rate) shaper.Rate) shaper.Rate {
	s := p.base
	worst := figure(&s)
	for _, r := range p.rules {
		if !r.Hours.Holds(at) {
			continue
		}
		ruled := s
		r.Apply(p.d, &ruled)
		if r.After > 0 || r.For > 0 {
			worst = worse(worst, figure(&ruled))
		} else {
			s, worst = ruled, figure(&ruled)
		}
	}
	return worst
}

// overbooked says how the guarantees can come to more than the link has in a
// direction, or nothing if they cannot.
func (l *Link) overbooked(d Direction, members []*Proxy) string {
	link := newPromise(l.holder(), d, "rate", "trace")
	var guarantees []promise
	var names []string
	hours := slices.Clone(link.rules)
	for _, p := range members {
		if g := newPromise(p.holder(), p.OnLink(d), "guarantee"); g.base.Guarantee > 0 || g.rules != nil {
			guarantees, names, hours = append(guarantees, g), append(names, p.holder().path.String()), append(hours, g.rules...)
		}
	}
	for _, at := range weeklyEdges(hours) {
		var sum shaper.Rate
		for _, g := range guarantees {
			sum += g.worst(at, func(s *Shaping) shaper.Rate { return s.Guarantee }, func(a, b shaper.Rate) shaper.Rate { return max(a, b) })
		}
		rate := link.worst(at, func(s *Shaping) shaper.Rate { return cmp.Or(s.LinkLimits().Limit().Rate, maxRate*MaxProxies) },
			func(a, b shaper.Rate) shaper.Rate { return min(a, b) })
		if sum > rate*(1+1e-9) {
			when := unless(!slices.ContainsFunc(hours, func(r *Rule) bool { return r.Hours.String() != "" }), at.Format(" on Monday at 15:04"))
			return fmt.Sprintf("the %s guarantees of %s add up to %s, but the link may have only %s%s: lower them, or raise its rate",
				d, strings.Join(names[:min(len(names), 10)], ", "), FormatBits(sum), FormatBits(rate), when)
		}
	}
	return ""
}

// weeklyEdges returns the start of one week, and each time in it at which the
// hours of a rule may start or end.
func weeklyEdges(rules []*Rule) (edges []time.Time) {
	inDay := map[time.Duration]bool{0: true}
	for _, r := range rules {
		inDay[r.Hours.from], inDay[r.Hours.to%day] = true, true
	}
	for weekday := range 7 {
		for _, edge := range slices.Sorted(maps.Keys(inDay)) {
			edges = append(edges, time.Date(2001, 1, 1+weekday, 0, 0, 0, 0, time.UTC).Add(edge))
		}
	}
	return edges
}
