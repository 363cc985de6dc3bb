package doorkeeper

import (
	"maps"
	"slices"
	"testing"
)

func TestTableEvictsOnlyUnpinnedEntriesInLRUOrder(t *testing.T) {
	table := NewTable[string, int](2, new(Filter))
	check := func(when string, want ...string) {
		t.Helper()
		if got := slices.Sorted(maps.Keys(table.Entries)); !slices.Equal(got, want) {
			t.Errorf("%s, the table holds %v, want %v", when, got, want)
		}
	}
	type entry = Entry[string, int]
	a, b := &entry{Key: "a"}, &entry{Key: "b"}
	table.Touch(a)
	table.Pin(a)
	table.Touch(b)
	table.Touch(&entry{Key: "c"})
	table.Touch(b)
	table.Touch(&entry{Key: "d", Value: 1})
	check("over the limit", "a", "b", "d")

	table.Expire(func(value int) bool { return value == 0 })
	check("after Expire", "a", "d")
}

func TestAFullTableAdmitsANewKeyOnItsSecondAttempt(t *testing.T) {
	table := NewTable[string, int](1, new(Filter))
	if !table.Admits("old") {
		t.Error("an empty table refused a key")
	}
	table.Touch(&Entry[string, int]{Key: "old"})
	got := []bool{table.Admits("old"), table.Admits("new"), table.Admits("new")}
	if want := []bool{true, false, true}; !slices.Equal(got, want) {
		t.Errorf("Admits returned %v, want %v", got, want)
	}
}
