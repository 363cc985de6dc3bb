package config

import "math/bits"

// A segmentTree combines a list of values in order, and updates the result in
// logarithmic time when one of them changes.
type segmentTree[T any] struct {
	nodes   []T // The root is at 1, and the leaves fill the second half.
	combine func(left, right T) T
}

// newSegmentTree returns a tree of n zero values, where n is at least 1. combine must
// be associative, with the zero value as its identity.
func newSegmentTree[T any](n int, combine func(left, right T) T) segmentTree[T] {
	return segmentTree[T]{make([]T, 2<<bits.Len(uint(n-1))), combine}
}

func (t segmentTree[T]) set(i int, value T) {
	i += len(t.nodes) / 2
	t.nodes[i] = value
	for i /= 2; i > 0; i /= 2 {
		t.nodes[i] = t.combine(t.nodes[2*i], t.nodes[2*i+1])
	}
}

// total returns the combination of all values.
func (t segmentTree[T]) total() T { return t.nodes[1] }
