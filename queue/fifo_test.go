package queue

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
)

func TestFIFOMatchesASlice(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var fifo FIFO[int]
		var model []int
		for i, op := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 600).Draw(t, "ops") {
			var got, want int
			switch {
			case op < 2 || len(model) == 0:
				fifo.Push(i)
				model = append(model, i)
			case op == 2:
				got, want, model = fifo.PopOldest(), model[0], model[1:]
			default:
				got, want, model = fifo.popNewest(), model[len(model)-1], model[:len(model)-1]
			}
			if got != want || fifo.Len() != len(model) {
				t.Fatalf("popped %d and holds %d, want %d and %d", got, fifo.Len(), want, len(model))
			}
		}
	})
}
