package conntrack

import (
	"container/list"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/listener/internal/stats"
)

// This file is the eviction policy. At a limit, the least recently used idle flow is evicted.
//
// UDP source addresses can be forged, so a flood of new addresses must not evict real clients.
// As in TinyLFU, a Bloom filter acts as a doorkeeper: an address must try twice before it may
// evict a flow that may still be in use. A TCP client has proved its address in its handshake.

const (
	// maxScan bounds the flows that one eviction looks at, which keeps a flood cheap.
	maxScan = 64
	// ExchangeOver is how long after its last reply a short-lived flow is taken to be finished.
	ExchangeOver = 2 * time.Second
	// floodMemory is how long a flood is assumed to last after an unseen address was refused.
	floodMemory = 10 * time.Second
)

// A group is the slots under one limit: those of a table, or of one client in it.
type group struct {
	slots int
	// The slots of its flows, least recently used first.
	shortLived, longLived list.List
}

// A fullGroup is where a flow must be evicted, because a limit is exceeded.
type fullGroup struct {
	*group
	table      *Table // whose lock guards the group
	refusal    stats.Refusal
	overBudget bool // the limit is the process's, and not one that the user has set
}

// exceededLimit returns the narrowest limit that s exceeds, or nil. It needs table.mu.
func (s *Slot) exceededLimit() *fullGroup {
	t := s.table
	if s.clientLimit > 0 && s.client.slots > s.clientLimit {
		return &fullGroup{s.client, t, stats.ClientFull, false}
	}
	if t.limits.MaxSlots > 0 && t.all.slots > t.limits.MaxSlots {
		return &fullGroup{&t.all, t, stats.Full, false}
	}
	if donor := t.budget.donor(t, s.kind); donor != nil {
		return &fullGroup{&donor.all, donor, stats.Full, true}
	}
	return nil
}

// canEvictFor reports whether the group has a flow that the new slot s may evict, or else why s is refused.
func (g *fullGroup) canEvictFor(s *Slot) (why stats.Refusal, ok bool) {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	b := g.table.budget
	if s.kind == UDP && g.leastRecent() != nil {
		s.unseen = !b.doorkeeper.TestAndAdd(doorkeeper.Hash(s.Key)) && s.Siblings == 0
	}
	if ok = g.victim(s) != nil; ok || !s.unseen {
		return g.refusal, ok
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.floodedUntil = time.Now().Add(floodMemory)
	return stats.Unseen, false
}

// evictFor ends one flow for the new slot s, and reports whether there was one to end.
func (g *fullGroup) evictFor(s *Slot) bool {
	g.table.mu.Lock()
	victim := g.victim(s)
	evicted := victim != nil && victim.remove()
	g.table.mu.Unlock()
	if !evicted {
		return false
	}
	g.table.recorder.Count(func(c *stats.Stats) { c.Evicted++ })
	if g.overBudget {
		g.table.recorder.HostEviction()
	}
	victim.closeFlow()
	return true
}

// victim returns the flow that s may evict, or nil. It needs table.mu.
func (g *fullGroup) victim(s *Slot) *Slot {
	if s.unseen {
		return g.expendableFlow()
	}
	// During a flood, short-lived flows go first. Otherwise the forged addresses that the
	// Bloom filter mistakes for known ones would evict quiet, long-lived flows.
	if g.table.budget.flooded() {
		if victim := firstIdle(g.leastRecentShortLived); victim != nil {
			return victim
		}
	}
	return firstIdle(g.leastRecent)
}

func (b *Budget) flooded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Now().Before(b.floodedUntil)
}

// firstIdle returns the first flow from leastRecent that is not busy, or nil. It moves the
// busy ones to the back of their lists.
func firstIdle(leastRecent func() *Slot) *Slot {
	for range maxScan {
		s := leastRecent()
		if s == nil || !s.flow.Busy() {
			return s
		}
		s.touch()
	}
	return nil
}

// expendableFlow returns a short-lived flow that is unlikely to be used again, or nil: either its exchange is
// over, or its client has other flows. DNS traffic leaves many of both kinds.
func (g *group) expendableFlow() *Slot {
	if s := g.leastRecentShortLived(); s != nil && s.flow.Answered() && time.Since(s.flow.lastUse) >= ExchangeOver && !s.flow.Busy() {
		return s
	}
	e := g.shortLived.Front()
	for range min(g.shortLived.Len(), maxScan) {
		if s := slotOf(e); s.client.slots > 1 && !s.flow.Busy() {
			return s
		}
		e = e.Next()
	}
	return nil
}

// leastRecent returns the group's least recently used flow, or nil if it has none.
func (g *group) leastRecent() *Slot {
	short, long := g.leastRecentShortLived(), slotOf(g.longLived.Front())
	if short == nil || long != nil && long.flow.lastUse.Before(short.flow.lastUse) {
		return long
	}
	return short
}

func (g *group) leastRecentShortLived() *Slot { return slotOf(g.shortLived.Front()) }

func slotOf(e *list.Element) *Slot {
	if e == nil {
		return nil
	}
	s, _ := e.Value.(*Slot)
	return s
}
