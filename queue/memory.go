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

// A Share is one holder's part of a Memory. It stops growing once its fraction
// of the whole is the square of the fraction that is left. So one holder gets
// 38%, and n that are stuck, one after another, still leave about 1/n. It is safe
// for concurrent use.
type Share struct {
	Of   *Memory
	held atomic.Int64
}

// Room returns how much more it may hold now. One reservation can go beyond that.
func (s *Share) Room() int {
	limit := float64(s.Of.limit.Load())
	left := max(0, limit-float64(s.Of.Used()))
	return int(min(math.Ceil(left*left/max(1, limit))-float64(s.held.Load()), math.MaxInt32))
}

// Reserve takes n bytes and reports true, or takes nothing.
func (s *Share) Reserve(n int) bool {
	if s.Room() <= 0 || !s.Of.Reserve(n) {
		return false
	}
	s.held.Add(int64(n))
	return true
}

// Release gives back n reserved bytes.
func (s *Share) Release(n int) {
	s.held.Add(-int64(n))
	s.Of.Release(n)
}
