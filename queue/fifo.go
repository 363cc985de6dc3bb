package queue

// keptSlots is the largest ring that an empty FIFO holds on to. A larger one
// was grown for a burst, and would otherwise be kept by every idle flow.
const keptSlots = 64

// A FIFO is a ring that grows as needed. The zero value is empty.
type FIFO[T any] struct {
	ring       []T // its length is zero or a power of two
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
	return f.vacate(slot)
}

// PopNewest removes and returns the newest item. f must not be empty.
func (f *FIFO[T]) PopNewest() T { return f.vacate(f.Newest()) }

// At returns the item at index i, counted from the oldest.
func (f *FIFO[T]) At(i int) *T { return &f.ring[(f.head+i)&(len(f.ring)-1)] }

func (f *FIFO[T]) vacate(slot *T) T {
	var zero T
	item := *slot
	*slot = zero
	f.size--
	if f.size == 0 && len(f.ring) > keptSlots {
		*f = FIFO[T]{}
	}
	return item
}
