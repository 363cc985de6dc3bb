package queue

// maxIdleCapacity is the largest ring that an empty FIFO keeps. A larger ring is freed,
// so that an idle flow does not hold the memory that one burst needed.
const maxIdleCapacity = 64

// A FIFO is a ring buffer that grows as needed. The zero value is empty.
type FIFO[T any] struct {
	ring       []T // The length is zero or a power of two.
	head, size int
}

// Len returns the number of items.
func (f *FIFO[T]) Len() int { return f.size }

// Oldest returns the item that was pushed first. f must not be empty.
func (f *FIFO[T]) Oldest() *T { return f.At(0) }

// Newest returns the item that was pushed last. f must not be empty.
func (f *FIFO[T]) Newest() *T { return f.At(f.size - 1) }

// Push adds item as the newest.
func (f *FIFO[T]) Push(item T) {
	if f.size == len(f.ring) {
		grown := make([]T, max(1, 2*f.size))
		n := copy(grown, f.ring[f.head:])
		copy(grown[n:], f.ring[:f.head])
		f.ring, f.head = grown, 0
	}
	f.size++
	*f.Newest() = item
}

// PopOldest removes and returns the oldest item. f must not be empty.
func (f *FIFO[T]) PopOldest() T {
	slot := f.Oldest()
	f.head = (f.head + 1) & (len(f.ring) - 1)
	return f.remove(slot)
}

// popNewest removes and returns the newest item. f must not be empty.
func (f *FIFO[T]) popNewest() T { return f.remove(f.Newest()) }

// At returns the item at index i, where 0 is the oldest. i must be less than Len.
func (f *FIFO[T]) At(i int) *T { return &f.ring[(f.head+i)&(len(f.ring)-1)] }

// remove clears the slot of the oldest or the newest item, and returns the item.
func (f *FIFO[T]) remove(slot *T) T {
	var zero T
	item := *slot
	*slot = zero
	f.size--
	if f.size == 0 && len(f.ring) > maxIdleCapacity {
		*f = FIFO[T]{}
	}
	return item
}
