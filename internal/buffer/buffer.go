// Package buffer lends byte slices of up to [MaxSize] bytes, so that data in
// passing makes no garbage and an idle connection holds none.
package buffer

import (
	"slices"
	"sync"
)

const (
	// MinSize is what a stream can always [AllocOrMin].
	MinSize = 2 << 10
	// DefaultSize is the size of a buffer for data that moves on at once. It holds any datagram.
	DefaultSize = 64 << 10
	// MaxSize is the largest, for a stream that is kept a while. It saves reads, each of
	// which wakes the sender and so costs as much as copying 64 KiB.
	MaxSize = 256 << 10
)

// sizes waste half of a buffer at most, and little for a full Ethernet frame.
var sizes = [...]int{64, 128, 256, 512, 1024, 1280, 1536, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, DefaultSize, 128 << 10, MaxSize}

var pools [len(sizes)]sync.Pool

// A Buffer is a borrowed slice. Its holder may shorten Bytes from the end.
type Buffer struct {
	Bytes  []byte
	class  int
	budget Budget // that it counts against, if any
}

// Get returns a buffer of n bytes, at most MaxSize, with undefined contents.
func Get(n int) *Buffer {
	class, _ := slices.BinarySearch(sizes[:], n)
	b, ok := pools[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{Bytes: make([]byte, sizes[class]), class: class}
	}
	b.Bytes = b.Bytes[:n]
	return b
}

// A Budget bounds the memory that buffers take.
type Budget interface {
	Reserve(n int) bool
	Release(n int)
}

// overhead is what a buffer takes beyond its bytes, with its place in a queue.
const overhead = 96

// Alloc is like Get for a buffer that will be kept for a while. It returns nil
// if the budget has no room.
func Alloc(budget Budget, n int) *Buffer {
	b := Get(n)
	if !budget.Reserve(cap(b.Bytes) + overhead) {
		b.Put()
		return nil
	}
	b.budget = budget
	return b
}

// AllocOrMin is like Alloc, but if the budget has no room it returns up to [MinSize] bytes
// outside of it. A stream may have one such buffer, so that it never stands still.
func AllocOrMin(budget Budget, n int) *Buffer {
	if b := Alloc(budget, n); b != nil {
		return b
	}
	return Get(min(n, MinSize))
}

// Put gives the buffer back.
func (b *Buffer) Put() {
	if b.budget != nil {
		b.budget.Release(cap(b.Bytes) + overhead)
		b.budget = nil
	}
	pools[b.class].Put(b)
}
