// Package doorkeeper keeps a flood of addresses that each come once from pushing
// established clients out of a full table.
package doorkeeper

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/bits-and-blooms/bloom/v3"
)

// A generation of so many clients takes 1.9 MB. At 300,000 new ones a second it
// lasts for three, which is long enough for a DNS client to retry.
const (
	generation     = 1 << 20
	falsePositives = 0.001
)

// seed is secret, so that nobody can pick addresses that pass for others.
var seed = maphash.MakeSeed()

// Hash returns what a [Filter] knows a client by, within this process.
func Hash[K comparable](client K) uint64 { return maphash.Comparable(seed, client) }

// A Filter remembers the last one to two million clients who have knocked, in two
// Bloom filters that take turns. The zero value is ready, and takes no memory
// before the first knock. It is not safe for concurrent use.
type Filter struct {
	recent, older *bloom.BloomFilter
	count         int // in recent
	key           [8]byte
}

// TestAndAdd reports whether a client has knocked before. It says so wrongly of at
// most two in a thousand.
func (k *Filter) TestAndAdd(client uint64) (seen bool) {
	if k.recent == nil || k.count == generation {
		k.recent, k.older, k.count = bloom.NewWithEstimates(generation, falsePositives), k.recent, 0
	}
	binary.LittleEndian.PutUint64(k.key[:], client)
	if k.recent.TestOrAdd(k.key[:]) {
		return true
	}
	k.count++
	return k.older != nil && k.older.Test(k.key[:])
}
