// Package doorkeeper protects a bounded table of clients from a flood of addresses
// that each appear only once, such as spoofed ones.
//
// The method is the doorkeeper of TinyLFU. While the table is full, a new client gets
// an entry only if a Bloom filter has seen the client before. A real client retries
// and gets in, but the flood evicts almost nobody.
//
// [Filter] is the Bloom filter, and [Table] is an LRU table that a Filter guards.
package doorkeeper

import (
	"encoding/binary"
	"hash/maphash"
	"sync"

	"github.com/bits-and-blooms/bloom/v3"
)

const (
	// generationSize is the number of clients in one Bloom filter, which then takes
	// 1.9 MB. At 300,000 new clients a second a generation lasts three seconds, which
	// is long enough for a DNS client to retry.
	generationSize    = 1 << 20
	falsePositiveRate = 0.001
)

// seed is random, so that an attacker cannot choose addresses whose hashes collide.
var seed = maphash.MakeSeed()

// Hash returns the key of a client in a [Filter]. The key differs between processes.
func Hash[K comparable](client K) uint64 { return maphash.Comparable(seed, client) }

// A Filter remembers the last one to two million clients. It keeps two generations of
// Bloom filter, and discards the older generation when the newer is full.
//
// The zero value is ready to use, and allocates nothing until the first TestAndAdd.
// A Filter is safe for concurrent use.
type Filter struct {
	mu                sync.Mutex // No other lock is taken while mu is held.
	current, previous *bloom.BloomFilter
	count             int     // the number of clients in current
	key               [8]byte // scratch space, which saves an allocation in each call
}

// TestAndAdd records a client's [Hash], and reports whether the hash was already
// recorded. At most two in a thousand new clients are wrongly reported as seen.
func (f *Filter) TestAndAdd(hash uint64) (seen bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil || f.count == generationSize {
		f.previous, f.count = f.current, 0
		f.current = bloom.NewWithEstimates(generationSize, falsePositiveRate)
	}
	binary.LittleEndian.PutUint64(f.key[:], hash)
	if f.current.TestOrAdd(f.key[:]) {
		return true
	}
	f.count++
	return f.previous != nil && f.previous.Test(f.key[:])
}
