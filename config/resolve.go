package config

import "slices"

// ResolveEach returns the shaping of one direction for each rule: base, with that rule
// and the active ones applied in their order. active holds indexes of rules, in
// ascending order. The time is linear in the number of rules, except that the functions
// of active rules (see [Rule.Change]) run once for each inactive rule before them.
func ResolveEach(d Direction, base Shaping, rules []Rule, active []int) []Shaping {
	isActive := make([]bool, len(rules))
	for _, i := range active {
		isActive[i] = true
	}
	// The forward pass applies each rule on top of the active ones before it.
	each := make([]Shaping, len(rules))
	for i := range rules {
		each[i] = base
		rules[i].Apply(d, &each[i])
		if isActive[i] {
			base = each[i]
		}
	}
	// The backward pass adds the active rules after it. Only the last change of each
	// key has an effect, so that list stays short.
	var later []change // the last one first
	overwritten := make(map[string]bool)
	for i := len(rules) - 1; i >= 0; i-- {
		if !isActive[i] {
			for _, c := range slices.Backward(later) {
				c.apply(&each[i])
			}
			continue
		}
		each[i] = base
		for _, c := range slices.Backward(rules[i].changes) {
			if c.direction != d || overwritten[c.key] {
				continue
			}
			later, overwritten[c.key] = append(later, c), true
			if c.key == functionKey {
				clear(overwritten) // The function may read what earlier changes have set.
			}
		}
	}
	return each
}
