package shaper

import (
	"time"

	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
)

// LinkSettings are the limits of a [Link]. Each means what it does in [Settings].
type LinkSettings struct {
	Rate         Rate
	Trace        *Trace
	Burst, Queue Amount
	Pooled       Pooled
}

// Limit returns what s puts in force.
func (s LinkSettings) Limit() Limit {
	return Settings{Rate: s.Rate, Trace: s.Trace, Burst: s.Burst, Queue: s.Queue}.Levels().Total
}

// A Link is one direction of a line that several shapers draw on, by naming it in
// their [Settings]. While it is full, their guarantees are met first, and their
// weights divide the rest. It is safe for concurrent use.
type Link struct {
	node
	// ahead are the members that have had their guarantee, by when it is due again.
	ahead minheap.Heap[*membership]
	tally tally
}

// NewLink returns a link with a scheduler of its own.
func NewLink(settings LinkSettings) *Link { return ownScheduler().NewLink(settings) }

// NewLink returns a link for the shapers that s drains.
func (s *Scheduler) NewLink(settings LinkSettings) *Link {
	l := new(Link)
	l.sched, l.link = s, l
	l.queue.Init(&l.node, nil, queue.Streams)
	l.Set(settings)
	return l
}

// Set replaces the settings, as [Shaper.Set] does.
func (l *Link) Set(settings LinkSettings) {
	now := l.sched.lock()
	defer l.sched.unlock(now)
	limit := settings.Limit()
	rules := queue.Rules{Bound: limit.Queue, Slack: during(slack, float64(limit.Rate))}
	if limit.Rate > 0 { // a guarantee reserves as much of the queue as of the rate
		rules.ReserveScale = min(float64(limit.Queue.Bytes), float64(limit.Queue.Packets)*quantum) / float64(limit.Rate)
	}
	next := &level{Limit: limit, Pooled: settings.Pooled, whole: true, rules: rules}
	l.settleBefore(now, next)
	l.set(now, next)
	l.serve(now)
	l.trim()
}

// Rate returns the limit. A nil link has none.
func (l *Link) Rate() Rate {
	if l == nil {
		return 0
	}
	l.sched.mu.Lock()
	defer l.sched.mu.Unlock()
	return l.level.Rate
}

// promote puts the members whose guarantee is due ahead of the others. That needs
// no timer, since it matters only when the link has something to give.
func (l *Link) promote(now time.Time) {
	elapsed := int64(now.Sub(l.sched.epoch))
	for first := l.ahead.Min(); first != nil && first.Key() <= elapsed; first = l.ahead.Min() {
		l.ahead.Remove(first)
		first.Value.root.queue.Promote(first.Key())
	}
}

// A membership is a shaper's place on a link.
type membership struct {
	link      *Link // or nil
	root      *node
	guarantee Rate
	// due is when the bytes that it has had on its guarantee were due, since the
	// scheduler's epoch. While that is past, it is promoted.
	due  time.Duration
	owed time.Duration // how far that was behind after its last turn
	slot minheap.Slot[*membership]
}

// set moves the shaper, with all that it has queued.
func (m *membership) set(now time.Time, link *Link, guarantee Rate) {
	if link == m.link && guarantee == m.guarantee {
		return
	}
	if link != nil && link.sched != m.root.sched {
		panic("shaper: the link belongs to another scheduler")
	}
	if m.link != nil {
		m.link.ahead.Remove(&m.slot)
	}
	m.root.queue.Demote()
	switch link {
	case m.link:
	case nil:
		m.root.parent = nil
		m.root.queue.Move(nil)
	default:
		m.root.parent = &link.node
		m.root.queue.Move(&link.queue)
	}
	if m.link != nil {
		m.link.abandonWaits()
	}
	m.root.markDirty()
	m.link, m.guarantee, m.due, m.slot.Value = link, guarantee, now.Sub(m.root.sched.epoch), m
	if link != nil && guarantee > 0 {
		m.root.queue.Promote(int64(m.due))
	}
}

// arrive is told of data at an empty flow. A member that had nothing waiting
// makes up for no more of its guarantee than a flow does of its turns.
func (m *membership) arrive(now time.Time) {
	if m.guarantee > 0 && m.link != nil {
		m.link.promote(now)
		if m.root.queue.Len() == 0 {
			m.due = max(m.due, now.Sub(m.root.sched.epoch)-max(slack, m.owed))
		}
	}
}

// charge counts size bytes against the guarantee while that is due, and otherwise
// against the weight. A negative size takes them back.
func (m *membership) charge(now time.Time, size int) {
	l := m.link
	if l == nil || l.bytes == nil {
		return
	}
	if m.guarantee == 0 || m.slot.InHeap() {
		m.root.queue.Served(size, &l.queue)
		return
	}
	// While it waits it may fall behind by a late timer, and by others' datagrams.
	elapsed := now.Sub(l.sched.epoch)
	m.due = max(m.due, elapsed-maxRepaid-l.bytes.timeFor(MaxDatagram))
	m.due += time.Duration(min(float64(size)/float64(m.guarantee), 1e6) * float64(time.Second))
	if m.owed = elapsed - m.due; m.owed >= 0 {
		m.root.queue.Promote(int64(m.due))
	} else {
		m.root.queue.Demote()
		l.ahead.Put(&m.slot, int64(m.due))
	}
}
