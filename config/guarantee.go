package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/shaper"
)

// overbooked says how the guarantees can come to more than the link has in a
// direction, or nothing if they cannot. It sweeps through one week, and updates only
// the rules whose hours start or end at each time.
func (l *Link) overbooked(d Direction, members []*Proxy) string {
	linkRate := func(s *Shaping) shaper.Rate { return cmp.Or(s.LinkLimits().Limit().Rate, maxRate*MaxProxies) }
	guarantee := func(s *Shaping) shaper.Rate { return s.Guarantee }
	lower, higher := func(a, b shaper.Rate) shaper.Rate { return min(a, b) }, func(a, b shaper.Rate) shaper.Rate { return max(a, b) }

	var rates []*scheduledRate
	var names []string
	for _, p := range members {
		if g := newScheduledRate(p.holder(), p.OnLink(d), guarantee, higher, "guarantee"); g.worst() > 0 || g.rules != nil {
			rates, names = append(rates, g), append(names, p.holder().path.String())
		}
	}
	if rates == nil {
		return ""
	}
	guarantees := newSegmentTree(len(rates), func(a, b shaper.Rate) shaper.Rate { return a + b })
	for i, g := range rates {
		guarantees.set(i, g.worst())
	}
	link := newScheduledRate(l.holder(), d, linkRate, lower, "rate", "trace")
	rates = append(rates, link)

	type ruleIndex struct{ rate, rule int }
	edges, hasHours := map[time.Duration][]ruleIndex{0: nil}, false
	for i, rate := range rates {
		for j, r := range rate.rules {
			hasHours = hasHours || r.hours.String() != ""
			for _, edge := range r.hours.weeklyEdges() {
				edges[edge] = append(edges[edge], ruleIndex{i, j})
			}
		}
	}
	monday := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, edge := range slices.Sorted(maps.Keys(edges)) {
		at := monday.Add(edge)
		for _, i := range edges[edge] {
			if rates[i.rate].update(i.rule, at); rates[i.rate] != link {
				guarantees.set(i.rate, rates[i.rate].worst())
			}
		}
		if sum := guarantees.total(); sum > link.worst()*(1+1e-9) {
			return fmt.Sprintf("the %s guarantees of %s add up to %s, but the link may have only %s%s: lower them, or raise its rate",
				d, strings.Join(names[:min(len(names), 10)], ", "), FormatBits(sum), FormatBits(link.worst()), unless(!hasHours, at.Format(" on Monday at 15:04")))
		}
	}
	return ""
}

// A scheduledRate is a link's rate or a proxy's guarantee, with the rules that change it.
type scheduledRate struct {
	rules   []rateRule
	effects segmentTree[rateEffect] // of the base value, and then of each rule
}

type rateRule struct {
	hours  Hours
	effect rateEffect // within the hours
}

// A rateEffect is what a sequence of rules does to a rate. The zero value does nothing.
type rateEffect struct {
	applies bool
	// replaces says that earlier values no longer count. It is false for a rule that
	// counts from the first traffic, which may or may not apply at a time of the week.
	replaces bool
	worst    shaper.Rate
}

func newScheduledRate(h holder, d Direction, read func(*Shaping) shaper.Rate, worse func(a, b shaper.Rate) shaper.Rate, keys ...string) *scheduledRate {
	s := new(scheduledRate)
	for i := range *h.rules {
		if r := &(*h.rules)[i]; slices.ContainsFunc(r.changes, func(c change) bool { return c.direction == d && slices.Contains(keys, c.key) }) {
			ruled := *h.shaping(d)
			r.Apply(d, &ruled)
			s.rules = append(s.rules, rateRule{r.Hours, rateEffect{applies: true, replaces: r.After == 0 && r.For == 0, worst: read(&ruled)}})
		}
	}
	s.effects = newSegmentTree(1+len(s.rules), func(earlier, later rateEffect) rateEffect {
		switch {
		case !later.applies:
			return earlier
		case !earlier.applies || later.replaces:
			return later
		default:
			return rateEffect{applies: true, replaces: earlier.replaces, worst: worse(earlier.worst, later.worst)}
		}
	})
	s.effects.set(0, rateEffect{applies: true, replaces: true, worst: read(h.shaping(d))})
	return s
}

// update turns a rule on or off, as its hours say at a time.
func (s *scheduledRate) update(rule int, at time.Time) {
	var effect rateEffect
	if s.rules[rule].hours.Holds(at) {
		effect = s.rules[rule].effect
	}
	s.effects.set(1+rule, effect)
}

// worst returns the worst value that the rate can have under the rules that are on.
func (s *scheduledRate) worst() shaper.Rate { return s.effects.total().worst }
