package queue

import "math"

// A Line is a delay line: a FIFO whose items each have a time to leave, on any
// clock of the caller's. It keeps order, so an item that is due before the one
// ahead of it leaves with that one. The zero value is empty.
type Line[T any] struct{ fifo FIFO[timed[T]] }

type timed[T any] struct {
	item T
	due  int64
}

// Len returns the number of items.
func (l *Line[T]) Len() int { return l.fifo.Len() }

// Push adds an item.
func (l *Line[T]) Push(item T, due int64) {
	if l.Len() > 0 {
		due = max(due, l.fifo.Newest().due)
	}
	l.fifo.Push(timed[T]{item, due})
}

// Hasten makes every item due by latest.
func (l *Line[T]) Hasten(latest int64) {
	for i := l.Len() - 1; i >= 0 && l.fifo.At(i).due > latest; i-- {
		l.fifo.At(i).due = latest
	}
}

// Due returns when the first item leaves, or [math.MaxInt64] if there is none.
func (l *Line[T]) Due() int64 {
	if l.Len() == 0 {
		return math.MaxInt64
	}
	return l.fifo.Oldest().due
}

// First returns the first item. l must not be empty.
func (l *Line[T]) First() T { return l.fifo.Oldest().item }

// Pop removes and returns the first item, due or not. l must not be empty.
func (l *Line[T]) Pop() T { return l.fifo.PopOldest().item }
