package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// An Override replaces one of a target's shaping keys, or its profile, in one direction
// while weir runs.
type Override struct {
	Target Target
	Until  time.Time // The zero time means that the override does not expire.
	change change
}

// Key returns the key with its direction, as in "down.rate". A profile's key is just "profile".
func (o Override) Key() string {
	return textIf(o.change.key != profileKey, string(o.change.direction)+".") + o.change.key.name
}

// Value returns the value as it was written.
func (o Override) Value() string { return o.change.text }

// Overrides are listed in the order in which they were made. Later overrides take precedence.
type Overrides []Override

// Of returns the last override of each key of a target.
func (all Overrides) Of(t Target) (last Overrides) {
	for _, o := range all {
		if o.Target == t {
			last = slices.DeleteFunc(last, func(earlier Override) bool { return earlier.Key() == o.Key() })
			last = append(last, o)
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

// With returns a copy of c with the overrides applied. The overrides of a rule are added
// to that rule. The overrides of a proxy or a link become an extra rule, which comes last
// and always applies. Overrides of targets that c lacks are ignored.
func (c *Config) With(overrides Overrides) Config {
	with := c.Clone()
	if len(overrides) == 0 {
		return with
	}
	changes := make(map[Target][]change)
	for _, o := range overrides {
		changes[o.Target] = append(changes[o.Target], o.change)
	}
	for _, s := range with.sections() {
		t := s.target()
		for i := range *s.rules {
			if r := &(*s.rules)[i]; r.Name != "" {
				r.changes = append(r.changes, changes[Target{t.Link, t.Name, r.Name}]...)
			}
		}
		if changes[t] != nil {
			*s.rules = append(*s.rules, Rule{Chance: 1, changes: changes[t]})
		}
	}
	return with
}

// A Patch gives new values to shaping keys or to "profile", all written as in a file:
// {"down.rate": "1mbit"}. An empty value removes the key's override. An empty value for
// "up" or "down" removes all overrides in that direction.
type Patch map[string]string

// Patch applies a patch for one target to the overrides in before, and returns the new
// list. The new overrides expire at until, unless that is the zero time. Problems are
// returned as [Errors].
func (c *Config) Patch(before Overrides, t Target, patch Patch, until time.Time) (Overrides, error) {
	after := slices.Clone(before)
	remove := func(matches func(Override) bool) {
		after = slices.DeleteFunc(after, func(o Override) bool { return o.Target == t && matches(o) })
	}
	changes, removals, errs := c.section(t).parsePatch(patch)
	for _, r := range removals {
		remove(r.matches)
	}
	for _, change := range changes {
		added := Override{t, until, change}
		remove(added.supersedes)
		after = append(after, added)
	}
	// A patch that only removes overrides is never refused.
	if errs == nil && changes != nil {
		errs = c.checkPatch(before, after, t, patch)
	}
	return after, errs.orNil()
}

// supersedes reports whether an earlier override of the same target can be dropped, because
// o replaces its value and does not expire sooner. An override that outlasts o applies again when o expires.
func (o Override) supersedes(earlier Override) bool {
	switch permanent := o.Until.IsZero(); {
	case o.change.direction != earlier.change.direction:
		return false
	case o.change.key == earlier.change.key:
		return permanent || !earlier.Until.IsZero() && !earlier.Until.After(o.Until)
	case o.change.key == profileKey && permanent:
		var profiled Shaping
		o.change.apply(&profiled)
		return earlier.change.key.value.isSet(&profiled)
	default:
		return false
	}
}

// A removal is a key of a patch whose value is empty.
type removal struct {
	directions []Direction
	key        string // Empty for all keys.
}

func (r removal) matches(o Override) bool {
	return slices.Contains(r.directions, o.change.direction) && (r.key == "" || r.key == o.change.key.name)
}

// parsePatch reads a patch for s. The keys that have a value are parsed as if they were a new rule.
func (s section) parsePatch(patch Patch) (changes []change, removals []removal, errs Errors) {
	// A patch may come from the admin API, which must not be able to read files.
	allowed := s.shapingKeys().filter(func(k *key[Shaping]) bool { return !k.value.takesPath }).names()
	rulePath := append(s.path(), "rule")
	entries := []entry{{path: rulePath, kind: tableList}}
	for _, given := range slices.Sorted(maps.Keys(patch)) {
		name := path(strings.Split(keyName(given), "."))
		affected, key := name.cutDirection()
		switch known := slices.Contains(allowed, key.String()) || name.String() == profileKey.name && s.proxy != nil; {
		case patch[given] == "" && (known || len(key) == 0):
			removals = append(removals, removal{affected, key.String()})
		case known:
			entries = append(entries, entry{path: slices.Concat(rulePath, name), text: patch[given]})
		default:
			errs = append(errs, &Error{Key: name.String(), Problem: whyNotOverridable(name, allowed)})
		}
	}
	rules, ruleErrs := s.withRule(entries)
	last := len(rules) - 1
	for _, e := range ruleErrs {
		e.Key = strings.TrimPrefix(e.Key, append(s.path(), rulePart(last)).String()+".")
	}
	return rules[last].changes, removals, append(errs, ruleErrs...)
}

// whyNotOverridable explains why a patch cannot have a key. allowed lists the keys that it can have.
func whyNotOverridable(name path, allowed []string) string {
	dotted := name.String()
	shapingKey := shapingKeys.find(name[len(name)-1])
	isFileOnly := shapingKey != nil && shapingKey.value.takesPath ||
		dotted != profileKey.name && (proxyKeys.find(dotted) != nil || ruleKeys.find(dotted) != nil)
	candidates := slices.Clone(allowed)
	for _, key := range allowed {
		candidates = append(candidates, "up."+key, "down."+key)
	}
	switch guess := ClosestKey(dotted, append(candidates, profileKey.name)); {
	case isDirection(dotted):
		return fmt.Sprintf("holds shaping keys, like %s.rate", dotted)
	case isFileOnly:
		return "cannot be set while weir runs: change it in the file, and reload"
	case guess != "" && guess != dotted:
		return "unknown key: " + didYouMean(guess)
	default:
		return "unknown key: " + listKeys(allowed)
	}
}

// checkPatch returns the problems that a patch has introduced, under the patch's own keys
// where possible. before and after are the overrides without and with the patch.
func (c *Config) checkPatch(before, after Overrides, t Target, patch Patch) (errs Errors) {
	patched := c.With(after)
	problems, s := patched.problems(), patched.section(t)
	if problems != nil {
		// An earlier removal may have left a problem, which must not block other patches.
		unpatched, old := c.With(before), make(map[Error]bool)
		for _, p := range unpatched.problems() {
			old[Error{Key: p.path.String(), Problem: p.text}] = true
		}
		problems = slices.DeleteFunc(problems, func(p problem) bool { return old[Error{Key: p.path.String(), Problem: p.text}] })
	}
	if t.Rule == "" {
		// Validation cannot know which delay a rule's jitter will meet. An override always
		// applies, so its jitter can be compared with the section's delay.
		overrideRule := (*s.rules)[len(*s.rules)-1]
		for _, d := range directions {
			shaping := *s.shaping(d)
			overrideRule.Apply(d, &shaping)
			setsJitter := patch["jitter"] != "" || patch[string(d)+".jitter"] != ""
			checker{s.path(), &problems}.addIf(setsJitter && shaping.Jitter > shaping.Delay, badValue, jitterAboveDelay(d, &shaping), string(d), "jitter")
		}
	}
	reported := make(map[string]bool)
	for _, p := range problems {
		if key := patch.keyFor(p.path, s); !reported[key] {
			reported[key] = true
			errs = append(errs, &Error{Key: key, Problem: p.text})
		}
	}
	return errs
}

// keyFor shortens the path of a problem in the patched section to the key as the patch
// spells it, such as "rate" or "up.rate". A path in another section stays complete.
func (patch Patch) keyFor(p path, patched section) string {
	switch last := p[len(p)-1]; {
	case !p.hasPrefix(patched.path()):
		return p.String()
	case patch[last] != "":
		return last
	default:
		return p[max(2, len(p)-2):].String()
	}
}
