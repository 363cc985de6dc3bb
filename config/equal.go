package config

import (
	"reflect"
	"slices"
)

// The functions here compare traces and rules themselves, and leave the other fields to
// reflect.DeepEqual. That alone would read every trace, and would call any two rules
// different because they hold functions.

// Equal reports whether two proxies have the same settings. A rule that was made with
// [Rule.Change] equals no other, because functions cannot be compared.
func (p *Proxy) Equal(other *Proxy) bool {
	rest := func(p Proxy) *Proxy {
		p.Up, p.Down, p.Rules = Shaping{}, Shaping{}, nil
		return &p
	}
	return p.holder().equal(other.holder()) && reflect.DeepEqual(rest(*p), rest(*other))
}

// Equal is like [Proxy.Equal].
func (l *Link) Equal(other *Link) bool {
	rest := func(l Link) *Link {
		l.Up, l.Down, l.Rules = Shaping{}, Shaping{}, nil
		return &l
	}
	return l.holder().equal(other.holder()) && reflect.DeepEqual(rest(*l), rest(*other))
}

func (h holder) equal(other holder) bool {
	return equalShaping(*h.up, *other.up) && equalShaping(*h.down, *other.down) && slices.EqualFunc(*h.rules, *other.rules, equalRules)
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
	if a.key != "trace" && a.key != "profile" {
		return true
	}
	// The text does not settle these two: a file can change, and a profile depends on profile_per.
	var byA, byB Shaping
	a.apply(&byA)
	b.apply(&byB)
	return equalShaping(byA, byB)
}
