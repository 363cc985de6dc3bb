package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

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
