package conntrack

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/internal/minheap"
)

// descriptors is the number of file descriptors that a slot of each kind takes.
var descriptors = [...]int{TCP: 2, UDP: 1, Unidentified: 1}

// A Budget is the file descriptors and local ports that the listeners of a process share.
// It is safe for concurrent use.
type Budget struct {
	mu        sync.Mutex
	capacity  int // the descriptors that all slots together may take
	used      int
	freePorts int // each UDP flow takes one
	tables    int
	byFlows   minheap.Heap[*Table] // the tables that have flows, the one with the most first

	// These belong to the flood defence, in evict.go.
	doorkeeper   doorkeeper.Filter
	floodedUntil time.Time
}

// usage is what one table has taken of a budget.
type usage struct {
	slots, flows, descriptors int
	rank                      minheap.Slot[*Table] // its place in Budget.byFlows
}

// NewBudget returns a budget of so many descriptors and local ports.
func NewBudget(descriptors, ports int) *Budget {
	return &Budget{capacity: descriptors, freePorts: ports}
}

// AddListeningSockets takes n descriptors out of the budget, or with a negative n gives them back.
func (b *Budget) AddListeningSockets(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.capacity -= n
}

// FitsListeningSockets reports whether n more would still leave the descriptors for one TCP connection.
func (b *Budget) FitsListeningSockets(n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return n <= 0 || b.capacity-n >= descriptors[TCP]
}

func (b *Budget) addTables(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tables += n
}

// charge counts one slot more for a table, or with a sign of -1 one less.
func (b *Budget) charge(t *Table, kind Kind, sign int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := &t.usage
	u.slots += sign
	u.descriptors += sign * descriptors[kind]
	b.used += sign * descriptors[kind]
	if kind != UDP {
		return
	}
	b.freePorts -= sign
	if u.flows += sign; u.flows == 0 {
		b.byFlows.Remove(&u.rank)
	} else {
		b.byFlows.Put(&u.rank, -int64(u.flows))
	}
}

// donor returns nil if the budget covers t's newest slot. Otherwise it returns the table to
// evict a flow from. That is the table with the most flows, or t if t has more slots than it.
func (b *Budget) donor(t *Table, kind Kind) *Table {
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := b.capacity
	// TCP connections cannot be evicted, so one listener could otherwise lock out all others.
	// The last eighth of the descriptors is kept for listeners that have no more than an equal share.
	if t.usage.descriptors > b.capacity/b.tables {
		limit -= b.capacity / 8
	}
	if b.used <= limit && (kind != UDP || b.freePorts >= 0) {
		return nil
	}
	if most := b.byFlows.Min(); most != nil && most.Value.usage.slots >= t.usage.slots {
		return most.Value
	}
	return t
}
