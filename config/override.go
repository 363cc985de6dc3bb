package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// ErrNoTarget is wrapped by the error for a name that nothing has.
var ErrNoTarget = errors.New("there is no proxy, link or rule")

// A Target is what can be overridden: a proxy, a link, or a named rule of either.
type Target struct {
	Link       bool
	Name, Rule string
}

// String returns t as [Config.Target] reads it.
func (t Target) String() string {
	text := t.Name + unless(t.Rule == "", "/"+t.Rule)
	if t.Link {
		return "link." + text
	} else if strings.HasPrefix(text, "link.") || strings.HasPrefix(text, "proxy.") {
		return "proxy." + text
	}
	return text
}

// SplitTarget reports whether text names a link or a proxy, and returns the rest.
func SplitTarget(text string) (link bool, name string) {
	if name, link = strings.CutPrefix(text, "link."); link {
		return true, name
	}
	return false, strings.TrimPrefix(text, "proxy.")
}

// Target finds a proxy ("web" or "proxy.web"), a link ("link.wan"), or a named rule
// of either ("web/acme").
func (c *Config) Target(text string) (Target, error) {
	link, name := SplitTarget(text)
	var known []string
	for _, t := range c.targets() {
		if t.Link == link && t.Name+unless(t.Rule == "", "/"+t.Rule) == name {
			return t, nil
		}
		known = append(known, t.String())
	}
	text = Target{Link: link, Name: name}.String()
	fix := "weir status lists them"
	if slices.Contains(known, "link."+text) {
		fix = fmt.Sprintf("did you mean %s?", quote("link."+text))
	} else if guess := Closest(text, known); guess != "" {
		fix = fmt.Sprintf("did you mean %s?", quote(guess))
	}
	return Target{}, fmt.Errorf("%w %s: %s", ErrNoTarget, quote(text), fix)
}

// targets lists proxies and links before rules, so that their names win.
func (c *Config) targets() (all []Target) {
	var rules []Target
	add := func(t Target, of []Rule) {
		all = append(all, t)
		for i := range of {
			if t.Rule = of[i].Name; t.Rule != "" {
				rules = append(rules, t)
			}
		}
	}
	for i := range c.Proxies {
		add(Target{Name: c.Proxies[i].Name}, c.Proxies[i].Rules)
	}
	for i := range c.Links {
		add(Target{Link: true, Name: c.Links[i].Name}, c.Links[i].Rules)
	}
	return append(all, rules...)
}

// holder returns that of a target which c has.
func (c *Config) holder(t Target) holder {
	if t.Link {
		return c.Links[slices.IndexFunc(c.Links, func(l Link) bool { return l.Name == t.Name })].holder()
	}
	return c.Proxies[slices.IndexFunc(c.Proxies, func(p Proxy) bool { return p.Name == t.Name })].holder()
}

// A Patch gives shaping keys or "profile" new values, all spelt as in a file:
// {"down.rate": "1mbit"}. An empty value removes a key's override, or for "up" or
// "down" all of that direction's.
type Patch map[string]string

// An Override is a shaping key or a profile that replaces a target's own, in one
// direction.
type Override struct {
	Target Target
	Until  time.Time // zero for good
	change change
}

// Key returns the key with its direction: "down.rate". A profile has none.
func (o Override) Key() string {
	return unless(o.change.key == "profile", string(o.change.direction)+".") + o.change.key
}

// Value returns the value as it was given.
func (o Override) Value() string { return o.change.text }

// Overrides are in the order that they were made, and later ones win.
type Overrides []Override

// Of returns the last override of each key of a target.
func (all Overrides) Of(t Target) (last Overrides) {
	for _, o := range all {
		if o.Target == t {
			last = append(slices.DeleteFunc(last, func(earlier Override) bool { return earlier.Key() == o.Key() }), o)
		}
	}
	return last
}

// ByTarget groups the overrides, and keeps their order within each group. A caller that
// needs many targets should call Of on the groups, since Of reads its whole list.
func (all Overrides) ByTarget() map[Target]Overrides {
	groups := make(map[Target]Overrides)
	for _, o := range all {
		groups[o.Target] = append(groups[o.Target], o)
	}
	return groups
}

// Patch returns the overrides of c after a patch for a target, which lasts until a
// time unless that is zero. A problem is of type [Errors].
func (c *Config) Patch(before Overrides, t Target, patch Patch, until time.Time) (Overrides, error) {
	after, h := slices.Clone(before), c.holder(t)
	remove := func(matches func(Override) bool) {
		after = slices.DeleteFunc(after, func(o Override) bool { return o.Target == t && matches(o) })
	}
	changes, removals, errs := h.parsePatch(patch)
	for _, r := range removals {
		remove(func(o Override) bool {
			return o.change.direction == r.direction && (r.key == "" || o.change.key == r.key)
		})
	}
	for _, ch := range changes {
		// What lasts longer comes back when this one ends.
		remove(func(o Override) bool {
			return ch.replaces(o.change, h.proxy) && (until.IsZero() || !o.Until.IsZero() && !o.Until.After(until) && o.change.key == ch.key)
		})
		after = append(after, Override{t, until, ch})
	}
	if errs == nil && changes != nil {
		// A removal is never refused, and what it leaves must not block other patches.
		with := c.With(after)
		errs = with.patchProblems(t, patch, func() []problem { return new(c.With(before)).problems() })
	}
	return after, errs.orNil()
}

// replaces reports whether c leaves nothing of an earlier change.
func (c change) replaces(earlier change, p *Proxy) bool {
	return c.direction == earlier.direction && (c.key == earlier.key || c.key == "profile" &&
		slices.Contains([]string{[...]string{"rate", "client_rate", "connection_rate"}[p.ProfilePer], "delay"}, earlier.key))
}

// parsePatch reads a patch like a rule of h. A removal without a key is of all.
func (h holder) parsePatch(patch Patch) (changes, removals []change, errs Errors) {
	allowed := slices.DeleteFunc(names(h.shapingKeys()), func(key string) bool { return key == "trace" })
	b, under := newBuilder(""), slices.Concat(h.path, path{"rule"})
	entries := []entry{{path: under, form: tableList}}
	for _, given := range slices.Sorted(maps.Keys(patch)) {
		name := path(strings.Split(plainKey(given), "."))
		key, which := name.String(), directions[:]
		if isDirection(name[0]) {
			key, which = name[1:].String(), []Direction{Direction(name[0])}
		}
		switch known := slices.Contains(allowed, key) || name.String() == "profile" && h.proxy != nil; {
		case patch[given] == "" && (known || key == ""):
			for _, d := range which {
				removals = append(removals, change{direction: d, key: key})
			}
		case known:
			entries = append(entries, entry{path: slices.Concat(under, name), text: patch[given]})
		default:
			errs = append(errs, &Error{Key: name.String(), Problem: notOverridable(name, allowed)})
		}
	}
	if h.proxy != nil {
		b.config.Proxies, b.index[h.path.String()] = []Proxy{{Name: h.proxy.Name, Protocol: h.proxy.Protocol, ProfilePer: h.proxy.ProfilePer}}, 0
	}
	b.addAll(entries)
	rule := b.holder(entries[0])
	for _, e := range b.errs {
		e.Key = strings.TrimPrefix(e.Key, rule.rulePath(0).String()+".")
	}
	return (*rule.rules)[0].changes, removals, append(errs, b.errs...)
}

func notOverridable(name path, allowed []string) string {
	last := name[len(name)-1:]
	candidates := slices.Clone(allowed)
	for _, key := range allowed {
		candidates = append(candidates, "up."+key, "down."+key)
	}
	switch guess := ClosestKey(name.String(), append(candidates, "profile")); {
	case len(name) == 1 && isDirection(name[0]):
		return fmt.Sprintf("holds shaping keys, like %s.rate", name[0])
	case last[0] == "trace" || name.String() != "profile" && last[0] != "profile" && (find(proxyKeys, name) != nil || find(ruleKeys, name) != nil):
		return "cannot be set while weir runs: change it in the file, and reload"
	case guess != "" && guess != name.String():
		return fmt.Sprintf("unknown key: did you mean %s?", guess)
	default:
		return "unknown key: " + listKeys(allowed)
	}
}

// patchProblems returns what is newly wrong with c, by the keys of the patch that made it.
func (c *Config) patchProblems(t Target, patch Patch, before func() []problem) (errs Errors) {
	problems, h := c.problems(), c.holder(t)
	if problems != nil {
		old := make(map[[2]string]bool)
		for _, p := range before() {
			old[[2]string{p.path.String(), p.text}] = true
		}
		problems = slices.DeleteFunc(problems, func(p problem) bool { return old[[2]string{p.path.String(), p.text}] })
	}
	if t.Rule == "" {
		for _, d := range directions {
			s, rule := *h.shaping(d), &(*h.rules)[len(*h.rules)-1]
			rule.Apply(d, &s)
			checker{h.path, &problems}.check(patch["jitter"]+patch[string(d)+".jitter"] != "" && s.Jitter > s.Delay,
				fmt.Sprintf("is more than the %s delay of %s: set a delay at least as long", d, s.Delay), string(d), "jitter")
		}
	}
	told := make(map[string]bool)
	for _, p := range problems {
		key := p.path.String()
		if slices.Equal(p.path[:2], h.path) {
			key = p.path[max(2, len(p.path)-2):].String()
			if short := p.path[len(p.path)-1]; patch[short] != "" {
				key = short
			}
		}
		if !told[key] {
			told[key], errs = true, append(errs, &Error{Key: key, Problem: p.text})
		}
	}
	return errs
}

// With returns c with overrides of its own targets. Those of a proxy or a link are
// one more rule, the last, which always applies.
func (c *Config) With(overrides Overrides) Config {
	with := c.Clone()
	if len(overrides) == 0 {
		return with
	}
	byTarget := overrides.ByTarget()
	override := func(t Target, rules *[]Rule) {
		if own := byTarget[t]; own != nil {
			*rules = append(*rules, Rule{Chance: 1})
			(*rules)[len(*rules)-1].addOverrides(own)
		}
		for i := range *rules {
			if t.Rule = (*rules)[i].Name; t.Rule != "" {
				(*rules)[i].addOverrides(byTarget[t])
			}
		}
	}
	for i := range with.Proxies {
		override(Target{Name: with.Proxies[i].Name}, &with.Proxies[i].Rules)
	}
	for i := range with.Links {
		override(Target{Link: true, Name: with.Links[i].Name}, &with.Links[i].Rules)
	}
	return with
}

func (r *Rule) addOverrides(overrides Overrides) {
	for _, o := range overrides {
		r.changes = append(r.changes, o.change)
	}
}
