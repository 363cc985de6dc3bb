// Package ring spreads keys over members by consistent hashing. The hash is fixed,
// so all processes with the same members agree, whatever order they list them in.
package ring

import (
	"iter"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// MaxMembers is the most in one ring.
const MaxMembers = 1 << memberBits

const (
	memberBits = 10
	memberMask = MaxMembers - 1

	// places is how often each member stands on the ring. Its share then has a
	// standard deviation of 1/√places, or 3%. Changing this moves keys.
	places = 1024
)

// A Ring is immutable.
type Ring struct {
	members []string // sorted
	// points are sorted. Each is a hash, with a member's index as its low bits.
	points []uint64
}

// New returns the ring of one to MaxMembers distinct members.
func New(members []string) *Ring {
	r := &Ring{members: slices.Sorted(slices.Values(members))}
	if len(members) == 1 {
		r.points = []uint64{0}
		return r
	}
	r.points = make([]uint64, 0, places*len(members))
	for i, member := range r.members {
		label := []byte(member + "#")
		for place := range int64(places) {
			r.points = append(r.points, xxhash.Sum64(strconv.AppendInt(label, place, 10))&^memberMask|uint64(i))
		}
	}
	slices.Sort(r.points)
	return r
}

// From yields each member once: the key's own, and then on round the ring.
func (r *Ring) From(key []byte) iter.Seq[string] {
	first, _ := slices.BinarySearch(r.points, xxhash.Sum64(key)&^memberMask)
	return func(yield func(string) bool) {
		var met [MaxMembers]bool
		for at, left := first, len(r.members); left > 0; at++ {
			i := r.points[at%len(r.points)] & memberMask
			if met[i] {
				continue
			}
			met[i], left = true, left-1
			if !yield(r.members[i]) {
				return
			}
		}
	}
}
