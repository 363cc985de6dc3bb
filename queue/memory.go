package queue

import (
	"math"
	"sync/atomic"
)

// Memory bounds the bytes that many queues hold together. It is safe for
// concurrent use.
type Memory struct {
	limit, used atomic.Int64
}

// NewMemory returns a Memory in which at most limit bytes can be reserved at once.
func NewMemory(limit int64) *Memory {
	m := new(Memory)
	m.SetLimit(limit)
	return m
}

// SetLimit changes the limit. Existing reservations are not affected.
func (m *Memory) SetLimit(limit int64) { m.limit.Store(limit) }

// reserve reserves either all n bytes or none, and reports whether it succeeded.
func (m *Memory) reserve(n int) bool {
	for {
		used := m.used.Load()
		if int64(n) > m.limit.Load()-used {
			return false
		}
		if m.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// release gives back n reserved bytes.
func (m *Memory) release(n int) { m.used.Add(-int64(n)) }

// Used returns the bytes that are reserved now.
func (m *Memory) Used() int64 { return m.used.Load() }

// An Account is one user's part of a [Memory]. An account is bounded by a dynamic
// threshold (Choudhury and Hahne, 1998), as a port is in a switch's shared buffer, so that
// stalled users cannot take all of the memory:
//
//   - An account may grow until its fraction of the memory equals the square of the
//     fraction that is free. A single account can so reach 38%, and n stalled accounts
//     leave about 1/n free.
//   - An account that has released memory is making progress. It may hold as many bytes
//     as it has released so far, up to half of the free memory.
//   - Accounts form groups through Parent. For each group above an account, half of what
//     the rest of the group holds is subtracted from the free memory in the rules above.
//     A group therefore leaves a third of the memory free, however many accounts it has.
//
// An Account is safe for concurrent use.
type Account struct {
	Memory *Memory
	// Parent, if set, is the account's group. A parent only sums what its descendants
	// hold, and reserves nothing itself.
	Parent *Account

	held     atomic.Int64 // the bytes reserved now, by the account and its descendants
	released atomic.Int64 // all bytes that the account has ever released
}

// Available returns how many more bytes the account may hold now. While the result is
// positive, a single reservation may exceed it.
func (a *Account) Available() int {
	limit, held := float64(a.Memory.limit.Load()), float64(a.held.Load())
	free := limit - float64(a.Memory.Used())
	for group := a.Parent; group != nil; group = group.Parent {
		free -= (float64(group.held.Load()) - held) / 2
	}
	free = max(0, free)
	threshold := math.Ceil(free * free / max(1, limit))
	earned := min(float64(a.released.Load()), free/2)
	return int(min(max(threshold, earned)-held, math.MaxInt32))
}

// Reserve reserves either all n bytes or none, and reports whether it succeeded.
func (a *Account) Reserve(n int) bool {
	if a.Available() <= 0 || !a.Memory.reserve(n) {
		return false
	}
	a.add(n)
	return true
}

// Release gives back n reserved bytes.
func (a *Account) Release(n int) {
	a.add(-n)
	a.released.Add(int64(n))
	a.Memory.release(n)
}

func (a *Account) add(n int) {
	for ; a != nil; a = a.Parent {
		a.held.Add(int64(n))
	}
}
