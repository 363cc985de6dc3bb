package config

import "slices"

// ResolveEach returns, for each rule, the shaping of one direction if that rule were active:
// base, with that rule and the active rules applied in their order. active holds indexes of rules, in
// ascending order. The time is linear in the number of rules, except that the functions
// of active rules (see [Rule.Change]) run once for each inactive rule before them.
func ResolveEach(d Direction, base Shaping, rules []Rule, active []int) []Shaping {
	isActive := make([]bool, len(rules))
	for _, i := range active {
		isActive[i] = true
	}
	// The forward pass applies each rule on top of the active rules before it.
	each := make([]Shaping, len(rules))
	for i := range rules {
		each[i] = base
		rules[i].Apply(d, &each[i])
		if isActive[i] {
			base = each[i]
		}
	}
	// The backward pass applies the active rules that come after each rule. Only the last
	// change of each key has an effect, so the list of later changes stays short.
	var later []change // In reverse order.
	overwritten := make(map[*key[Shaping]]bool)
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
			later = append(later, c)
			overwritten[c.key] = true
			if c.key == functionKey {
				clear(overwritten) // The function may read what earlier changes have set.
			}
		}
	}
	return each
}
