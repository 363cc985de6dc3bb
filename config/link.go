package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/shaper"
)

const maxWeight = 10_000

// A Link is a line whose bandwidth several proxies share. Those proxies are its members.
type Link struct {
	Name string
	// Up and Down may set only Rate, Trace, Burst and Queue.
	Up, Down Shaping
	// Rules may have conditions on time, but not on clients.
	Rules []Rule
	// Cluster enforces Rate across all instances together.
	Cluster bool
}

// Shaping returns the settings of one direction.
func (l *Link) Shaping(d Direction) *Shaping { return l.section().shaping(d) }

// OnLink converts a direction of p to the direction of the link that carries it. The
// same call converts a direction of the link to the direction of p.
func (p *Proxy) OnLink(d Direction) Direction {
	if p.LinkReverse {
		return d.Opposite()
	}
	return d
}

var (
	linkKeys        = keyTable[Link]{{name: "cluster", value: field(func(l *Link) *bool { return &l.Cluster }, booleans)}}
	linkShapingKeys = shapingKeys.filter(func(k *key[Shaping]) bool { return k.onLinks })
	linkRuleKeys    = ruleKeys.filter(func(k *key[Rule]) bool { return k.onLinks })
)

// linkMembers returns the proxies on each link, keyed by the link's name.
func (c *Config) linkMembers() map[string][]*Proxy {
	members := make(map[string][]*Proxy)
	for i := range c.Proxies {
		p := &c.Proxies[i]
		members[p.Link] = append(members[p.Link], p)
	}
	return members
}

// checkLinks validates each link, and each proxy's reference to a link.
func (c *Config) checkLinks(root checker) {
	members, named := c.linkMembers(), make(map[string]bool)
	for _, l := range c.Links {
		root.addIf(l.Name == "" || named[l.Name], badValue, "each link needs a name of its own", "link", l.Name)
		named[l.Name] = true
		l.check(root.in("link", l.Name), members[l.Name])
	}
	for _, p := range c.Proxies {
		if p.Link == "" || named[p.Link] {
			continue
		}
		fix := fmt.Sprintf("add a table [%s] with its rate", path{"link", p.Link})
		if len(*root.problems) < maxShown { // Guessing is slow, and later problems are not printed.
			if guess := Closest(p.Link, slices.Sorted(maps.Keys(named))); guess != "" {
				fix = didYouMean(quote(guess))
			}
		}
		root.add(problem{kind: missingKey, text: quote(p.Link) + " is not a link: " + fix}, "proxy", p.Name, "link")
	}
}

func (l *Link) check(c checker, members []*Proxy) {
	c.addIf(members == nil, missingKey, fmt.Sprintf("no proxy uses it: give a proxy link = %s, or remove the link", quote(l.Name)))
	l.section().check(c)
	for _, d := range directions {
		c, s := c.in(string(d)), l.Shaping(d)
		others := *s
		for _, k := range linkShapingKeys {
			k.value.clear(&others)
		}
		c.addIf(!reflect.ValueOf(others).IsZero(), badValue, "takes only "+english.WordSeries(linkShapingKeys.names(), "and"))

		hasPriority := func(p *Proxy) bool { return p.Weight > 1 || p.Shaping(p.OnLink(d)).Guarantee > 0 }
		c.addIf(s.Queue.Unit != shaper.DefaultUnit && s.Queue.N == 0 && slices.ContainsFunc(members, hasPriority), badValue,
			`is zero, but weights and guarantees only affect queued data: allow a short queue, like "10ms"`, "queue")
		overbooking := l.overbooking(d, members)
		c.addIf(overbooking != "", missingKey, overbooking, "rate")
	}
}
