// Package buffer lends byte slices of up to [Max] bytes, so that data in
// passing makes no garbage and an idle connection holds none.
package buffer

import (
	"slices"
	"sync"
)

// Max is the size of the largest buffer. It holds any datagram.
const Max = 64 << 10

// sizes waste half of a buffer at most, and little for a full Ethernet frame.
var sizes = [...]int{64, 128, 256, 512, 1024, 1280, 1536, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, Max}

var pools [len(sizes)]sync.Pool

// A Buffer is a borrowed slice. Its holder may shorten Bytes from the end.
type Buffer struct {
	Bytes []byte
	class int
}

// Get returns a buffer of n bytes, at most Max, with undefined contents.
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

// Hold is like Get for a buffer that will be kept for a while. It returns nil
// if the budget has no room. The buffer goes back by [Buffer.Release].
func Hold(budget Budget, n int) *Buffer {
	b := Get(n)
	if !budget.Reserve(cap(b.Bytes) + overhead) {
		b.Put()
		return nil
	}
	return b
}

// Put gives back a buffer that came from Get.
func (b *Buffer) Put() { pools[b.class].Put(b) }

// Release gives back a buffer that came from Hold.
func (b *Buffer) Release(budget Budget) {
	budget.Release(cap(b.Bytes) + overhead)
	b.Put()
}
