// Package ring assigns keys to members by consistent hashing with virtual nodes. The hash function is
// fixed, so all processes that have the same members assign keys alike, regardless of the order in
// which the members are listed.
package ring

import (
	"iter"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// MaxMembers is the maximum number of members in a ring.
const MaxMembers = 1 << memberBits

const (
	memberBits = 10
	memberMask = MaxMembers - 1

	// virtualNodes is the number of points that each member has on the ring. A member's load then has
	// a relative standard deviation of 1/√virtualNodes, or 3%. Changing the number reassigns keys.
	virtualNodes = 1024
)

// A Ring is a consistent-hash ring. It is immutable, and so safe for concurrent use.
type Ring struct {
	members []string // In sorted order.
	// points holds the virtual nodes in sorted order. Each is a hash whose lowest memberBits bits have
	// been replaced by the member's index.
	points []uint64
}

// New returns a ring of the given members. They must be distinct, and there must be between 1 and
// [MaxMembers] of them.
func New(members []string) *Ring {
	r := &Ring{members: slices.Sorted(slices.Values(members))}
	if len(members) == 1 {
		r.points = []uint64{0}
		return r
	}
	r.points = make([]uint64, 0, virtualNodes*len(members))
	for i, member := range r.members {
		label := []byte(member + "#")
		for node := range int64(virtualNodes) {
			hash := xxhash.Sum64(strconv.AppendInt(label, node, 10))
			r.points = append(r.points, hash&^memberMask|uint64(i))
		}
	}
	slices.Sort(r.points)
	return r
}

// From yields every member once, in ring order, starting with the member that the key is assigned to.
func (r *Ring) From(key []byte) iter.Seq[string] {
	first, _ := slices.BinarySearch(r.points, xxhash.Sum64(key)&^memberMask)
	return func(yield func(string) bool) {
		var seen [MaxMembers]bool
		for at, left := first, len(r.members); left > 0; at++ {
			i := r.points[at%len(r.points)] & memberMask
			if seen[i] {
				continue
			}
			seen[i], left = true, left-1
			if !yield(r.members[i]) {
				return
			}
		}
	}
}
