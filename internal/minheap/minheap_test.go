package minheap

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
)

func TestHeapKeepsTheLowestKeyFirst(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var heap Heap[int]
		slots := make([]Slot[int], 12)
		model := make(map[int]int64)
		for range 200 {
			if i := rapid.IntRange(0, len(slots)-1).Draw(t, "slot"); rapid.Bool().Draw(t, "put") {
				model[i] = rapid.Int64Range(-9, 9).Draw(t, "key")
				heap.Put(&slots[i], model[i])
			} else {
				delete(model, i)
				heap.Remove(&slots[i])
			}
			if heap.Len() != len(model) {
				t.Fatalf("the heap holds %d, want %d", heap.Len(), len(model))
			}
			for _, key := range model {
				if heap.Min().Key() > key {
					t.Fatalf("the minimum is %d, though the heap holds %d", heap.Min().Key(), key)
				}
			}
		}
	})
}
