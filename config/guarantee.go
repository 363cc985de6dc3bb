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

// overbooking describes how the members' guarantees can add up to more than the link's
// rate in one direction. It returns "" if they never can.
//
// Rules change both the guarantees and the rate, so this is a sweep line over one week. At
// each time at which some rule's hours start or end, it updates only those rules, and
// compares the highest possible guarantees with the lowest possible rate.
func (l *Link) overbooking(d Direction, members []*Proxy) string {
	var rates []*scheduledRate // The guarantees, followed by the link's rate.
	var names []string
	for _, p := range members {
		if g := scheduledGuarantee(p, p.OnLink(d)); g.worst() > 0 || g.rules != nil {
			rates = append(rates, g)
			names = append(names, p.section().path().String())
		}
	}
	if rates == nil {
		return ""
	}
	guaranteed := newSegmentTree(len(rates), func(a, b shaper.Rate) shaper.Rate { return a + b })
	for i, g := range rates {
		guaranteed.set(i, g.worst())
	}
	link := scheduledLinkRate(l, d)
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
			rates[i.rate].update(i.rule, at)
			if rates[i.rate] != link {
				guaranteed.set(i.rate, rates[i.rate].worst())
			}
		}
		if sum := guaranteed.total(); sum > link.worst()*(1+1e-9) { // Allow for rounding errors.
			return fmt.Sprintf("the %s guarantees of %s add up to %s, but the link may have only %s%s: lower the guarantees, or raise the link's rate",
				d, strings.Join(names[:min(len(names), 10)], ", "), FormatBits(sum), FormatBits(link.worst()), textIf(hasHours, at.Format(" on Monday at 15:04")))
		}
	}
	return ""
}

// scheduledGuarantee returns a proxy's guarantee, whose worst case is the highest value.
func scheduledGuarantee(p *Proxy, d Direction) *scheduledRate {
	read := func(s *Shaping) shaper.Rate { return s.Guarantee }
	return newScheduledRate(p.section(), d, read, func(a, b shaper.Rate) shaper.Rate { return max(a, b) }, "guarantee")
}

// scheduledLinkRate returns a link's rate, whose worst case is the lowest value. An
// unlimited link counts as fast enough for any guarantees.
func scheduledLinkRate(l *Link, d Direction) *scheduledRate {
	read := func(s *Shaping) shaper.Rate { return cmp.Or(s.LinkLimits().Limit().Rate, maxRate*MaxProxies) }
	return newScheduledRate(l.section(), d, read, func(a, b shaper.Rate) shaper.Rate { return min(a, b) }, "rate", "trace")
}

// A scheduledRate is a link's rate or a proxy's guarantee, with the rules that change it.
type scheduledRate struct {
	rules   []rateRule
	effects segmentTree[rateEffect] // The effect of the base value, followed by that of each rule.
}

// A rateRule is a rule that changes a scheduledRate.
type rateRule struct {
	hours  Hours
	effect rateEffect // The effect during the hours.
}

// A rateEffect is what a sequence of rules does to a rate. The zero value does nothing.
type rateEffect struct {
	applies bool
	// replaces says that earlier values no longer count. It is false for a rule with
	// After or For, because such a rule may or may not be active at a given time of the week.
	replaces bool
	worst    shaper.Rate
}

// newScheduledRate collects the rules of a section that set any of the keys. read returns
// the rate from a Shaping, and worse picks the worse of two rates.
func newScheduledRate(of section, d Direction, read func(*Shaping) shaper.Rate, worse func(a, b shaper.Rate) shaper.Rate, keys ...string) *scheduledRate {
	s := new(scheduledRate)
	for _, r := range *of.rules {
		if r.setsIn(d, keys...) {
			changed := *of.shaping(d)
			r.Apply(d, &changed)
			s.rules = append(s.rules, rateRule{r.Hours, rateEffect{applies: true, replaces: r.After == 0 && r.For == 0, worst: read(&changed)}})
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
	s.effects.set(0, rateEffect{applies: true, replaces: true, worst: read(of.shaping(d))})
	return s
}

// update turns a rule on if its hours include the given time, and off otherwise.
func (s *scheduledRate) update(rule int, at time.Time) {
	var effect rateEffect
	if s.rules[rule].hours.Holds(at) {
		effect = s.rules[rule].effect
	}
	s.effects.set(1+rule, effect)
}

// worst returns the worst value that the rate can have under the rules that are on.
func (s *scheduledRate) worst() shaper.Rate { return s.effects.total().worst }
