package ring

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func members(set, n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprintf("10.0.%d.%d:80", set, i))
	}
	return all
}

func owner(r *Ring, key int) string {
	for member := range r.From([]byte{10, byte(key >> 16), byte(key >> 8), byte(key)}) {
		return member
	}
	return ""
}

func TestLoadIsEvenAndANewMemberTakesOnlyItsShare(t *testing.T) {
	const keys = 50_000
	for set := range 20 {
		eleven := members(set, 11)
		before, after := New(eleven[:10]), New(eleven)
		load, moved := make(map[string]float64), 0.0
		for key := range keys {
			was, is := owner(before, key), owner(after, key)
			load[was]++
			if is == eleven[10] {
				moved++
			} else if is != was {
				t.Fatalf("a key moved from %s to %s", was, is)
			}
		}
		for _, member := range eleven[:10] {
			if share := load[member] * 10 / keys; math.Abs(share-1) > 0.15 {
				t.Errorf("%s has %.2f of an even share", member, share)
			}
		}
		if share := moved * 11 / keys; math.Abs(share-1) > 0.15 {
			t.Errorf("%.2f of an eleventh moved", share)
		}
	}
}

func TestTheNextMemberIsTheOwnerWithoutTheFirst(t *testing.T) {
	all := members(0, 5)
	for key := range byte(50) {
		order := slices.Collect(New(all).From([]byte{key}))
		if !slices.Equal(slices.Sorted(slices.Values(order)), all) {
			t.Fatalf("the order is %v", order)
		}
		if rest := slices.Collect(New(order[1:]).From([]byte{key})); !slices.Equal(rest, order[1:]) {
			t.Fatalf("without %s the order is %v, want %v", order[0], rest, order[1:])
		}
	}
}

// Instances that run different versions of weir must assign keys alike.
func TestTheHashIsFixed(t *testing.T) {
	r, got := New([]string{"c", "a", "b"}), ""
	for key := range 24 {
		got += owner(r, key)
	}
	if want := "cacbaacacbbacccacbacabbb"; got != want {
		t.Errorf("the owners are %s, want %s", got, want)
	}
}
