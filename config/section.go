package config

import (
	"fmt"
	"slices"
)

// A section points into a proxy or a link. Both have a name, two directions of shaping
// and rules, so code that works on sections serves both.
type section struct {
	name     string
	up, down *Shaping
	rules    *[]Rule
	// Exactly one of proxy and link is set.
	proxy *Proxy
	link  *Link
}

func (p *Proxy) section() section { return section{p.Name, &p.Up, &p.Down, &p.Rules, p, nil} }

func (l *Link) section() section { return section{l.Name, &l.Up, &l.Down, &l.Rules, nil, l} }

// sections returns all proxies, followed by all links.
func (c *Config) sections() []section {
	all := make([]section, 0, len(c.Proxies)+len(c.Links))
	for i := range c.Proxies {
		all = append(all, c.Proxies[i].section())
	}
	for i := range c.Links {
		all = append(all, c.Links[i].section())
	}
	return all
}

func (s section) path() path {
	if s.link != nil {
		return path{"link", s.name}
	}
	return path{"proxy", s.name}
}

func (s section) target() Target { return Target{Link: s.link != nil, Name: s.name} }

// rulePart returns the part of a path that stands for the rule at index i. Users count rules from 1.
func rulePart(i int) string { return fmt.Sprintf("rule[%d]", i+1) }

func (s section) shaping(d Direction) *Shaping {
	if d == Up {
		return s.up
	}
	return s.down
}

// shapingKeys returns the shaping keys that the section accepts.
func (s section) shapingKeys() keyTable[Shaping] {
	if s.link != nil {
		return linkShapingKeys
	}
	return shapingKeys
}

// cloneSlices gives the section its own copy of each slice in its shaping and its rules.
// A rule's changes are never modified in place, so clipping them is enough: the next
// append then copies them.
func (s section) cloneSlices() {
	s.up.MoreCuts, s.down.MoreCuts = slices.Clone(s.up.MoreCuts), slices.Clone(s.down.MoreCuts)
	*s.rules = slices.Clone(*s.rules)
	for i := range *s.rules {
		r := &(*s.rules)[i]
		r.From, r.changes = slices.Clone(r.From), slices.Clip(r.changes)
	}
}

// apply makes changes to the section's own shaping.
func (s section) apply(changes []change) {
	for _, c := range changes {
		c.apply(s.shaping(c.direction))
		if c.key == profileKey {
			s.proxy.profile = c.text
		}
	}
}
