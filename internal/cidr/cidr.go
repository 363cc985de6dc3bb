// Package cidr finds all prefixes that hold an address, in time that does not
// grow with their number.
package cidr

import (
	"iter"
	"net/netip"
	"slices"
)

// A Table maps prefixes to values. The zero value is empty. Once it is filled,
// it is safe for concurrent use.
type Table[V any] struct {
	values  map[netip.Prefix][]V
	lengths map[int][]int // those in use, by the length of an address
}

// Add adds a value under each of the prefixes.
func (t *Table[V]) Add(value V, prefixes ...netip.Prefix) {
	if t.values == nil {
		t.values, t.lengths = make(map[netip.Prefix][]V), make(map[int][]int)
	}
	for _, p := range prefixes {
		p = p.Masked()
		t.values[p] = append(t.values[p], value)
		if family := p.Addr().BitLen(); !slices.Contains(t.lengths[family], p.Bits()) {
			t.lengths[family] = append(t.lengths[family], p.Bits())
		}
	}
}

// Matches yields the values of every prefix that holds addr, in no order. An
// IPv4 address that is mapped into IPv6 counts as IPv4.
func (t *Table[V]) Matches(addr netip.Addr) iter.Seq[V] {
	return func(yield func(V) bool) {
		addr = addr.Unmap()
		for _, bits := range t.lengths[addr.BitLen()] {
			prefix, _ := addr.Prefix(bits) // the length suits the family
			for _, v := range t.values[prefix] {
				if !yield(v) {
					return
				}
			}
		}
	}
}

// Contains reports whether any prefix holds addr.
func (t *Table[V]) Contains(addr netip.Addr) bool {
	for range t.Matches(addr) {
		return true
	}
	return false
}
