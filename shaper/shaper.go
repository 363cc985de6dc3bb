package shaper

import (
	"container/list"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
)

// A Shaper applies one set of limits to all of its flows. It is safe for concurrent use.
type Shaper struct {
	node
	settings Settings
	class    *Class // the class of settings, which applies to flows that have no class of their own

	clients *doorkeeper.Table[Client, *client] // A client is pinned while it has open flows.
	flows   list.List                          // of *leaf
	claims  int                                // the number of waiting streams
	memory  queue.Account                      // the parent of the clients' accounts

	// These fields track the guarantee on a link, which link.go explains.
	virtualClock time.Duration
	clockLag     time.Duration         // how far virtualClock was behind after the last charge
	demotedSlot  minheap.Slot[*Shaper] // the place in Link.demoted
}

// New returns a shaper. The shaper uses the scheduler of settings.Link, or has a
// scheduler of its own if there is no link.
func New(settings Settings) *Shaper {
	if settings.Link != nil {
		return settings.Link.sched.New(settings)
	}
	return newDefaultScheduler().New(settings)
}

// New returns a shaper that uses the scheduler s.
func (s *Scheduler) New(settings Settings) *Shaper {
	shaper := &Shaper{clients: doorkeeper.NewTable[Client, *client](maxIdleClients, new(doorkeeper.Filter))}
	shaper.initRoot(s)
	shaper.demotedSlot.Value = shaper
	shaper.Set(settings)
	return shaper
}

// Set replaces the settings, also for flows that are already open. Buckets keep their
// tokens or their debt, and queues keep the data that fits the new bounds. Set does not
// wait for any flow.
func (s *Shaper) Set(settings Settings) {
	sweep := s.sched.beginSweep()
	defer sweep.end()
	if s.class != nil && settings == s.settings {
		return
	}
	s.class = NewClass(settings)
	s.flushIfChanging(sweep.now, &s.class.total)
	s.setLink(sweep.now, settings.Link, settings.Guarantee)
	s.settings = settings
	s.setLevel(sweep.now, &s.class.total)
	for l := range s.eachFlow {
		if l.class == nil {
			l.applyClass(sweep.now)
		} else {
			l.updatePoliced()
		}
		sweep.step()
	}
	// The loop above has missed the clients that have no open flow.
	for _, entry := range s.clients.Entries {
		if c := entry.Value; c.class == nil && c.level != &s.class.client {
			c.setLevel(sweep.now, &s.class.client)
		}
		sweep.step()
	}
	// Serving comes before dropping, so that data which may now pass is not lost.
	s.serveTree(sweep.now)
	for l := range s.eachFlow {
		l.dropExcess()
		sweep.step()
	}
}

// Settings returns the current settings.
func (s *Shaper) Settings() Settings {
	s.sched.mu.Lock()
	defer s.sched.mu.Unlock()
	return s.settings
}

// eachFlow yields the open flows. The caller may release the lock between two flows,
// because the iteration keeps its position with an element of its own in the list.
func (s *Shaper) eachFlow(yield func(*leaf) bool) {
	cursor := s.flows.PushFront(nil)
	defer s.flows.Remove(cursor)
	for e := cursor.Next(); e != nil; e = cursor.Next() {
		s.flows.MoveAfter(cursor, e)
		if l, isLeaf := e.Value.(*leaf); isLeaf && !yield(l) {
			return
		}
	}
}
