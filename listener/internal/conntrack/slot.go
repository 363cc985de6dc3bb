package conntrack

import (
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/shaper"
)

// A Kind is what a slot is for.
type Kind uint8

// The kinds of slot.
const (
	TCP Kind = iota
	UDP
	// Unidentified is a TCP connection whose PROXY header has not arrived, so it has no client yet.
	Unidentified
)

// A Slot is the place of one connection or flow under the limits.
type Slot struct {
	// Key is the limit key of the slot's client.
	Key shaper.Client
	// Siblings is the number of other slots that the client had when this one was acquired.
	Siblings int

	table       *Table
	kind        Kind
	clientLimit int
	overLimit   bool // a limit was exceeded when the slot was acquired
	unseen      bool // its client had not tried before, so it may evict only an expendable flow

	// These are guarded by table.mu.
	released bool
	client   *group     // nil for an unidentified connection
	flow     *flowState // nil unless a flow is attached
}

// Acquire returns a new slot, or nil and the reason for refusing it. clientLimit is the most
// slots that key may have, or zero for no limit.
//
// A slot may exceed a limit if an idle flow could be evicted for it. Nothing is evicted until the
// caller has finished its own checks and calls [Slot.Commit]. So a connection that admission
// control rejects ends no flow, and one that finds no slot uses up no admission token.
func (t *Table) Acquire(kind Kind, key shaper.Client, clientLimit int) (*Slot, stats.Refusal) {
	t.mu.Lock()
	if t.stopped {
		t.mu.Unlock()
		return nil, stats.Stopping
	}
	s := &Slot{Key: key, table: t, kind: kind, clientLimit: clientLimit}
	s.add()
	full := s.exceededLimit()
	t.mu.Unlock()

	if s.overLimit = full != nil; s.overLimit {
		if why, ok := full.canEvictFor(s); !ok {
			s.Release(nil)
			return nil, why
		}
	}
	return s, 0
}

// Commit evicts idle flows until the slot is within all limits. If there are not enough
// of them, it reports false and the reason, and the caller must release the slot.
func (s *Slot) Commit() (why stats.Refusal, ok bool) {
	for s.overLimit {
		s.table.mu.Lock()
		full := s.exceededLimit()
		s.table.mu.Unlock()
		if full == nil {
			break
		}
		if !full.evictFor(s) {
			return full.refusal, false
		}
	}
	return 0, true
}

// Attach makes c the holder of the slot, in place of any earlier one. It reports false if
// the table has been aborted meanwhile, in which case the caller must abort c.
func (s *Slot) Attach(c Conn) bool {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.table.conns[s] = c
	return !s.table.aborted
}

// Release frees the slot, and then calls closeSockets unless that is nil. In this order, a client
// that sees its connection end can reconnect at once. Only the first call does anything.
func (s *Slot) Release(closeSockets func()) {
	s.table.mu.Lock()
	first := s.remove()
	s.table.mu.Unlock()
	if !first {
		return
	}
	if closeSockets != nil {
		closeSockets()
	}
	s.table.tasks.Done()
}

// add counts a new slot. It needs table.mu.
func (s *Slot) add() {
	t := s.table
	t.tasks.Add(1)
	t.all.slots++
	t.budget.charge(t, s.kind, +1)
	if s.kind == Unidentified {
		return
	}
	if s.client = t.clients[s.Key]; s.client == nil {
		s.client = new(group)
		t.clients[s.Key] = s.client
	}
	s.Siblings = s.client.slots
	s.client.slots++
}

// remove undoes add, and reports false if that was done before. It needs table.mu.
func (s *Slot) remove() bool {
	t := s.table
	if s.released {
		return false
	}
	s.released = true
	delete(t.conns, s)
	if s.flow != nil {
		s.leaveLists()
		delete(t.flows, s.flow.peer)
	}
	t.all.slots--
	t.budget.charge(t, s.kind, -1)
	if s.client != nil {
		if s.client.slots--; s.client.slots == 0 {
			delete(t.clients, s.Key)
		}
	}
	return true
}
