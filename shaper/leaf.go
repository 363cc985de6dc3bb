package shaper

import (
	"cmp"
	"container/list"
	"sync/atomic"
	"time"

	"github.com/weir/weir/queue"
)

// A flow is a [Stream] or a [Flow], as the scheduler sees it. All methods but notify are
// called with the scheduler's lock held.
type flow interface {
	// serveOldest grants the oldest item, or throttles a bucket. leaf implements it.
	serveOldest(now time.Time)
	// grant releases n bytes of the oldest item. The bytes have already been charged.
	grant(n int)
	// overflowed disposes of an item that has been removed because a queue is full.
	overflowed(it item)
	// notify hands the results of grant and overflowed to the flow's user.
	notify()
}

// A leaf is the part that [Stream] and [Flow] have in common.
type leaf struct {
	node
	shaper  *Shaper
	client  *client
	class   *Class        // nil means the shaper's class
	policed atomic.Bool   // atomic because [Stream.Policed] takes no lock
	element *list.Element // the place in Shaper.flows, or nil once the flow is closed
	unseen  *unseenClient // set while the flow is charged to overflowClient
	memory  queue.Account
}

// An unseenClient is the real client of a flow that is charged to overflowClient.
type unseenClient struct {
	id    Client
	since time.Time
}

// Memory returns the flow's account in the scheduler's memory, for data that the flow's
// user holds outside the queue. That data counts against the flow's client and shaper too.
func (l *leaf) Memory() *queue.Account { return &l.memory }

// open adds a new leaf to the tree, below its client. f is the Stream or Flow that embeds l.
func (l *leaf) open(s *Shaper, f flow, kind queue.Kind, id Client, class *Class) {
	now := s.sched.lock()
	defer s.sched.unlock(now)
	l.shaper, l.class = s, class
	l.element = s.flows.PushBack(l)
	s.expireClients(now)
	if !s.clients.Admits(id) {
		l.unseen = &unseenClient{id, now}
		id = overflowClient
		s.counters.stats.Unseen++
	}
	l.client = s.acquireClient(id)
	l.initChild(&l.client.node, f, kind)
	l.memory.Memory, l.memory.Parent = s.sched.memory, &l.client.memory
	l.applyClass(now)
}

// close removes a leaf from its shaper. The leaf's queue must be empty.
func (l *leaf) close(now time.Time) {
	l.shaper.flows.Remove(l.element)
	l.element = nil
	l.shaper.releaseClient(now, l.client)
}

func (l *leaf) closed() bool { return l.element == nil }

// leaveOverflowIfDue moves a flow from overflowClient to its real client, if the flow is
// still sending after minIdleTime. Such a flow is not part of a flood of one-off addresses.
func (l *leaf) leaveOverflowIfDue(now time.Time) {
	if l.unseen != nil && now.Sub(l.unseen.since) >= minIdleTime {
		l.assign(now, l.unseen.id, l.class)
	}
}

// Assign moves the flow, with all of its queued data, to the given client and class. A nil
// class means the shaper's own settings. The flows of one client should have the same
// per-client limits, because the flow that was last opened or assigned sets them for all.
func (l *leaf) Assign(id Client, class *Class) {
	now := l.sched.lock()
	defer l.sched.unlock(now)
	l.assign(now, id, class)
}

func (l *leaf) assign(now time.Time, id Client, class *Class) {
	l.unseen = nil
	if l.closed() || l.client.id() == id && l.class == class {
		return
	}
	if old := l.client; old.id() != id {
		l.flush(now)
		old.flush(now)
		l.client = l.shaper.acquireClient(id)
		l.moveTo(&l.client.node)
		old.cancelUnneededWaits()
		l.shaper.releaseClient(now, old)
	}
	l.class = class
	l.applyClass(now)
	l.serveTree(now)
	l.dropExcess()
}

// applyClass configures the leaf and its client from the leaf's class.
func (l *leaf) applyClass(now time.Time) {
	class := cmp.Or(l.class, l.shaper.class)
	l.flushIfChanging(now, &class.connection)
	l.client.flushIfChanging(now, &class.client)
	l.client.class = l.class
	l.client.setLevel(now, &class.client)
	l.setLevel(now, &class.connection)
	l.updatePoliced()
}

// updatePoliced recomputes [Stream.Policed]. A stream is policed under [Reset], if its
// class has a byte rate or its shaper is on a link.
func (l *leaf) updatePoliced() {
	class := cmp.Or(l.class, l.shaper.class)
	l.policed.Store(class.resets && (class.limited || l.shaper.settings.Link != nil))
}
