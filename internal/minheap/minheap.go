// Package minheap is an indexed binary min-heap: a priority queue in which any element
// can be removed, or given a new key, in logarithmic time.
package minheap

import "container/heap"

// A Slot is a value's place in a [Heap]. The value's owner embeds the Slot, so that the
// heap allocates nothing for each element. A Slot can be in only one Heap at a time.
type Slot[T any] struct {
	Value T
	key   int64
	place int // the index in the heap plus one, or zero if the slot is in no heap
}

// Key returns the key from the last [Heap.Put] of s.
func (s *Slot[T]) Key() int64 { return s.key }

// InHeap reports whether s is in a heap.
func (s *Slot[T]) InHeap() bool { return s.place != 0 }

// A Heap orders slots by key, lowest first. The zero value is empty.
type Heap[T any] struct{ slots slots[T] }

// Len returns the number of slots.
func (h *Heap[T]) Len() int { return len(h.slots) }

// Min returns the slot with the lowest key, or nil if the heap is empty.
func (h *Heap[T]) Min() *Slot[T] {
	if len(h.slots) == 0 {
		return nil
	}
	return h.slots[0]
}

// Put adds s with the given key, or changes the key if s is already in the heap.
func (h *Heap[T]) Put(s *Slot[T], key int64) {
	changed := s.key != key
	s.key = key
	if !s.InHeap() {
		heap.Push(&h.slots, s)
	} else if changed && len(h.slots) > 1 {
		heap.Fix(&h.slots, s.place-1)
	}
}

// Remove removes s from the heap. It does nothing if s is in no heap.
func (h *Heap[T]) Remove(s *Slot[T]) {
	if s.InHeap() {
		heap.Remove(&h.slots, s.place-1)
	}
}

// slots implements [heap.Interface].
type slots[T any] []*Slot[T]

func (s *slots[T]) Len() int           { return len(*s) }
func (s *slots[T]) Less(i, j int) bool { return (*s)[i].key < (*s)[j].key }

func (s *slots[T]) Swap(i, j int) {
	a, b := (*s)[i], (*s)[j]
	(*s)[i], (*s)[j] = b, a
	a.place, b.place = b.place, a.place
}

func (s *slots[T]) Push(x any) {
	slot, _ := x.(*Slot[T])
	*s = append(*s, slot)
	slot.place = len(*s)
}

func (s *slots[T]) Pop() any {
	last := len(*s) - 1
	slot := (*s)[last]
	(*s)[last], slot.place = nil, 0
	*s = (*s)[:last]
	return slot
}
