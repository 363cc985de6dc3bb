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

// NewMemory returns a Memory that grants up to limit bytes at a time.
func NewMemory(limit int64) *Memory {
	m := new(Memory)
	m.SetLimit(limit)
	return m
}

// SetLimit holds for later reservations.
func (m *Memory) SetLimit(limit int64) { m.limit.Store(limit) }

// Reserve takes n bytes and reports true, or takes nothing.
func (m *Memory) Reserve(n int) bool {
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

// Release gives back n reserved bytes.
func (m *Memory) Release(n int) { m.used.Add(-int64(n)) }

// Used returns the bytes that are reserved now.
func (m *Memory) Used() int64 { return m.used.Load() }

// A Account is one holder's part of a Memory. It is bounded by a dynamic threshold, as in
// a switch's shared buffer, so that holders who are stuck leave room for the others:
//
//   - A share may grow until its fraction of the whole is the square of the fraction
//     that is free. So a single holder gets 38%, and n that are stuck leave about 1/n.
//   - A holder that has passed data on is not stuck. It may hold as much as it has
//     released, up to half of what is free.
//   - Half of what the others in its group hold is taken off what is free, and so for
//     the group's group. However many holders a group has, it leaves a third.
//
// It is safe for concurrent use.
type Account struct {
	Memory *Memory
	// Parent, if set, adds up this share and others. It reserves nothing itself.
	Parent *Account

	held, released atomic.Int64
}

// Available returns how much more it may hold now. One reservation can go beyond that.
func (s *Account) Available() int {
	limit, held := float64(s.Memory.limit.Load()), float64(s.held.Load())
	free := limit - float64(s.Memory.Used())
	for g := s.Parent; g != nil; g = g.Parent {
		free -= (float64(g.held.Load()) - held) / 2
	}
	free = max(0, free)
	allowed := max(math.Ceil(free*free/max(1, limit)), min(float64(s.released.Load()), free/2))
	return int(min(allowed-held, math.MaxInt32))
}

// Reserve takes n bytes and reports true, or takes nothing.
func (s *Account) Reserve(n int) bool {
	if s.Available() <= 0 || !s.Memory.Reserve(n) {
		return false
	}
	s.add(n)
	return true
}

// Release gives back n reserved bytes.
func (s *Account) Release(n int) {
	s.add(-n)
	s.released.Add(int64(n))
	s.Memory.Release(n)
}

func (s *Account) add(n int) {
	for ; s != nil; s = s.Parent {
		s.held.Add(int64(n))
	}
}
