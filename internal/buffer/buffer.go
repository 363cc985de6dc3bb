// Package buffer provides pooled byte slices of up to [MaxSize] bytes, so that relaying data creates
// no garbage and an idle connection holds no buffer. A buffer that is kept for a while is charged to a
// [Budget].
package buffer

import (
	"slices"
	"sync"
)

const (
	// MinSize is the size that [AllocOrMin] falls back to when the budget is exhausted.
	MinSize = 2 << 10
	// DefaultSize is the size to use for data that is forwarded at once. Any datagram fits in it.
	DefaultSize = 64 << 10
	// MaxSize is the largest size, for stream data that is held for a while. A large buffer needs
	// fewer reads, and each read wakes the sender, which costs as much as copying 64 KiB.
	MaxSize = 256 << 10
)

// sizes are the size classes. Each is at most twice the previous one, and 1280 and 1536 are added so
// that full-size datagrams waste little.
var sizes = [...]int{64, 128, 256, 512, 1024, 1280, 1536, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, DefaultSize, 128 << 10, MaxSize}

var pools [len(sizes)]sync.Pool

// A Buffer is a byte slice borrowed from a pool. Its holder may truncate Bytes, but must not move its
// start.
type Buffer struct {
	Bytes  []byte
	class  int
	budget Budget // The budget that the buffer is charged to, or nil.
}

// Get returns a buffer of n bytes with undefined contents. n must not exceed [MaxSize].
func Get(n int) *Buffer {
	class, _ := slices.BinarySearch(sizes[:], n)
	b, ok := pools[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{Bytes: make([]byte, sizes[class]), class: class}
	}
	b.Bytes = b.Bytes[:n]
	return b
}

// A Budget limits the memory that buffers use.
type Budget interface {
	// Reserve charges n bytes to the budget. If they do not fit, it charges nothing and returns false.
	Reserve(n int) bool
	// Release returns n reserved bytes to the budget.
	Release(n int)
}

// overhead estimates the memory that a buffer uses besides its bytes, including its entry in a queue.
const overhead = 96

// Alloc is like [Get], but charges the buffer to the budget until [Buffer.Put] is called. It returns
// nil if the budget is exhausted.
func Alloc(budget Budget, n int) *Buffer {
	b := Get(n)
	if !budget.Reserve(cap(b.Bytes) + overhead) {
		b.Put()
		return nil
	}
	b.budget = budget
	return b
}

// AllocOrMin is like [Alloc], but if the budget is exhausted it returns an uncharged buffer of at most
// [MinSize] bytes. Each stream may hold one such buffer, so that it always makes progress.
func AllocOrMin(budget Budget, n int) *Buffer {
	if b := Alloc(budget, n); b != nil {
		return b
	}
	return Get(min(n, MinSize))
}

// Put returns the buffer to its pool. The buffer must not be used afterwards.
func (b *Buffer) Put() {
	if b.budget != nil {
		b.budget.Release(cap(b.Bytes) + overhead)
		b.budget = nil
	}
	pools[b.class].Put(b)
}
