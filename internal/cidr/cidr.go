// Package cidr finds all the prefixes that contain an IP address. A lookup costs one map access for
// each distinct prefix length, however many prefixes there are.
package cidr

import (
	"iter"
	"net/netip"
	"slices"
)

// A Table maps prefixes to values. The zero value is an empty table. Lookups are safe for concurrent
// use, but not concurrently with Add.
type Table[V any] struct {
	values        map[netip.Prefix][]V
	prefixLengths map[int][]int // The prefix lengths in use, keyed by address length (32 or 128).
}

// Add adds a value under each of the prefixes.
func (t *Table[V]) Add(value V, prefixes ...netip.Prefix) {
	if t.values == nil {
		t.values, t.prefixLengths = make(map[netip.Prefix][]V), make(map[int][]int)
	}
	for _, p := range prefixes {
		p = p.Masked()
		t.values[p] = append(t.values[p], value)
		if family := p.Addr().BitLen(); !slices.Contains(t.prefixLengths[family], p.Bits()) {
			t.prefixLengths[family] = append(t.prefixLengths[family], p.Bits())
		}
	}
}

// Matches yields the values of every prefix that contains addr, in no particular order. An IPv4-mapped
// IPv6 address is treated as IPv4.
func (t *Table[V]) Matches(addr netip.Addr) iter.Seq[V] {
	return func(yield func(V) bool) {
		addr = addr.Unmap()
		for _, bits := range t.prefixLengths[addr.BitLen()] {
			prefix, _ := addr.Prefix(bits) // bits is always valid for this address family.
			for _, v := range t.values[prefix] {
				if !yield(v) {
					return
				}
			}
		}
	}
}

// Contains reports whether any prefix contains addr.
func (t *Table[V]) Contains(addr netip.Addr) bool {
	for range t.Matches(addr) {
		return true
	}
	return false
}
