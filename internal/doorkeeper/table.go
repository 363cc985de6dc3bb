package doorkeeper

import "container/list"

// An Entry is one client in a [Table]. An entry is either pinned, which protects the
// entry from eviction, or in the table's LRU list.
type Entry[K comparable, V any] struct {
	Key     K
	Value   V
	element *list.Element // the place in the LRU list, or nil while the entry is pinned
}

// A Table maps clients to their state, and bounds the number of entries that are not
// pinned. A Table is not safe for concurrent use.
type Table[K comparable, V any] struct {
	// Entries is for reading only. The methods of the table add and remove entries.
	Entries map[K]*Entry[K, V]

	limit  int
	filter *Filter
	lru    list.List // of *Entry, least recently used first
}

// NewTable returns a table of at most limit unpinned entries. Several tables may use
// the same filter.
func NewTable[K comparable, V any](limit int, filter *Filter) *Table[K, V] {
	return &Table[K, V]{Entries: make(map[K]*Entry[K, V]), limit: limit, filter: filter}
}

// Admits reports whether key may have an entry. It may if the table has room, if key
// has an entry already, or if the filter has seen key before. The caller should charge
// all clients that are not admitted to a single overflow bucket.
func (t *Table[K, V]) Admits(key K) bool {
	return t.lru.Len() < t.limit || t.Entries[key] != nil || t.filter.TestAndAdd(Hash(key))
}

// Pin adds e to the table if necessary, and protects e from eviction until [Table.Touch].
func (t *Table[K, V]) Pin(e *Entry[K, V]) {
	t.Entries[e.Key] = e
	if e.element != nil {
		t.lru.Remove(e.element)
		e.element = nil
	}
}

// Touch adds e to the table if necessary, unpins e, and makes e the most recently used
// entry. If the table then exceeds its limit, the least recently used entry is evicted.
func (t *Table[K, V]) Touch(e *Entry[K, V]) {
	if e.element != nil {
		t.lru.MoveToBack(e.element)
		return
	}
	t.Entries[e.Key], e.element = e, t.lru.PushBack(e)
	t.Expire(func(V) bool { return t.lru.Len() > t.limit })
}

// Expire evicts the least recently used entry for as long as expired returns true for it.
func (t *Table[K, V]) Expire(expired func(V) bool) {
	for t.lru.Len() > 0 {
		oldest, _ := t.lru.Front().Value.(*Entry[K, V])
		if !expired(oldest.Value) {
			return
		}
		t.lru.Remove(oldest.element)
		delete(t.Entries, oldest.Key)
	}
}
