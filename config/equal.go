package config

import (
	"reflect"
	"slices"
)

// The functions here compare traces and rules by hand, and leave the other fields to
// reflect.DeepEqual. On its own, DeepEqual would read every trace in full, and would find
// any two rules different because rules hold functions.

// Equal reports whether two proxies have the same settings. A rule that was made with
// [Rule.Change] equals no other rule, because functions cannot be compared.
func (p *Proxy) Equal(other *Proxy) bool {
	a, b := *p, *other
	return equalAndClear(a.section(), b.section()) && reflect.DeepEqual(&a, &b)
}

// Equal is like [Proxy.Equal].
func (l *Link) Equal(other *Link) bool {
	a, b := *l, *other
	return equalAndClear(a.section(), b.section()) && reflect.DeepEqual(&a, &b)
}

// equalAndClear compares the shaping and the rules of two sections. It then clears those
// fields, so that DeepEqual can compare the rest.
func equalAndClear(a, b section) bool {
	equal := equalShaping(*a.up, *b.up) && equalShaping(*a.down, *b.down) && slices.EqualFunc(*a.rules, *b.rules, equalRules)
	*a.up, *a.down, *a.rules = Shaping{}, Shaping{}, nil
	*b.up, *b.down, *b.rules = Shaping{}, Shaping{}, nil
	return equal
}

func equalShaping(a, b Shaping) bool {
	sameTrace := a.Trace.Equal(b.Trace)
	a.Trace, b.Trace = nil, nil
	return sameTrace && reflect.DeepEqual(&a, &b)
}

func equalRules(a, b Rule) bool {
	sameChanges := slices.EqualFunc(a.changes, b.changes, equalChanges)
	a.changes, b.changes = nil, nil
	return sameChanges && reflect.DeepEqual(&a, &b)
}

func equalChanges(a, b change) bool {
	if a.direction != b.direction || a.key != b.key || a.text != b.text || a.key == functionKey {
		return false
	}
	if !a.key.value.takesPath && a.key != profileKey {
		return true
	}
	// Equal text is not enough here: a file's contents can change, and a profile depends on profile_per.
	var byA, byB Shaping
	a.apply(&byA)
	b.apply(&byB)
	return equalShaping(byA, byB)
}
