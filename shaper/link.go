package shaper

import (
	"time"

	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
)

// LinkSettings are the limits of a [Link]. Each field has the same meaning as in [Settings].
type LinkSettings struct {
	Rate         Rate
	Trace        *Trace
	Burst, Queue Amount
	Pooled       Pooled
}

// Limit returns the limit that results from s.
func (s LinkSettings) Limit() Limit {
	return Settings{Rate: s.Rate, Trace: s.Trace, Burst: s.Burst, Queue: s.Queue}.Levels().Total
}

// A Link is one direction of a line that several shapers use together. A shaper becomes a
// member by naming the link in its [Settings]. While the link is saturated, the members'
// guarantees are met first, and their weights divide the rest. A Link is safe for
// concurrent use.
type Link struct {
	node
	// demoted holds the members that are ahead of their guarantee, by their virtual clock.
	demoted minheap.Heap[*membership]
}

// NewLink returns a link that has a scheduler of its own.
func NewLink(settings LinkSettings) *Link { return newDefaultScheduler().NewLink(settings) }

// NewLink returns a link for shapers that use the scheduler s.
func (s *Scheduler) NewLink(settings LinkSettings) *Link {
	l := new(Link)
	l.initRoot(s)
	l.link = l
	l.Set(settings)
	return l
}

// Set replaces the settings, in the same way as [Shaper.Set].
func (l *Link) Set(settings LinkSettings) {
	now := l.sched.lock()
	defer l.sched.unlock(now)
	limit := settings.Limit()
	rules := queue.Rules{Bound: limit.Queue, CatchUp: tokensIn(maxCatchUp, limit.Rate)}
	if limit.Rate > 0 {
		// A guarantee reserves the same fraction of the queue as of the rate.
		queueBytes := min(float64(limit.Queue.Bytes), float64(limit.Queue.Packets)*mtu)
		rules.ReserveScale = queueBytes / float64(limit.Rate)
	}
	next := &level{Limit: limit, Pooled: settings.Pooled, whole: true, rules: rules}
	l.flushIfChanging(now, next)
	l.setLevel(now, next)
	l.serveTree(now)
	l.dropExcess()
}

// Rate returns the link's rate limit, or zero for a nil link.
func (l *Link) Rate() Rate {
	if l == nil {
		return 0
	}
	l.sched.mu.Lock()
	defer l.sched.mu.Unlock()
	return l.level.Rate
}

// promoteDue promotes the members that are no longer ahead of their guarantee. Promotion
// needs no timer, because it matters only when the link is about to serve data.
func (l *Link) promoteDue(now time.Time) {
	elapsed := int64(l.sched.elapsed(now))
	for first := l.demoted.Min(); first != nil && first.Key() <= elapsed; first = l.demoted.Min() {
		l.demoted.Remove(first)
		first.Value.node.queue.Promote(first.Key())
	}
}

// A membership is a shaper's state on a link.
//
// The guarantee uses the Virtual Clock algorithm. Each byte that is sent under the
// guarantee advances the member's clock by the time that the byte takes at the guaranteed
// rate. While that clock is behind real time, the member is promoted: it has strict
// priority, and its traffic is not charged to its weight.
type membership struct {
	link         *Link // nil if the shaper is on no link
	node         *node // the shaper's node
	guarantee    Rate
	virtualClock time.Duration
	lag          time.Duration             // how far virtualClock was behind after the last charge
	slot         minheap.Slot[*membership] // the place in Link.demoted
}

// set changes the guarantee, and moves the shaper with its queued data to link, which may be nil.
func (m *membership) set(now time.Time, link *Link, guarantee Rate) {
	if link == m.link && guarantee == m.guarantee {
		return
	}
	if link != nil && link.sched != m.node.sched {
		panic("shaper: the link belongs to another scheduler")
	}
	if m.link != nil {
		m.link.demoted.Remove(&m.slot)
	}
	m.node.queue.Demote()
	switch link {
	case m.link:
	case nil:
		m.node.moveTo(nil)
	default:
		m.node.moveTo(&link.node)
	}
	if m.link != nil {
		m.link.cancelUnneededWaits()
	}
	m.node.markDirty()
	m.link, m.guarantee, m.slot.Value = link, guarantee, m
	m.virtualClock = m.node.sched.elapsed(now)
	if link != nil && guarantee > 0 {
		m.node.queue.Promote(int64(m.virtualClock))
	}
}

// noteArrival is called when data arrives at an empty flow. A member that had no waiting
// data keeps only maxCatchUp of its unused guarantee, or its previous lag if that is more.
func (m *membership) noteArrival(now time.Time) {
	if m.guarantee > 0 && m.link != nil {
		m.link.promoteDue(now)
		if m.node.queue.Len() == 0 {
			m.virtualClock = max(m.virtualClock, m.node.sched.elapsed(now)-max(maxCatchUp, m.lag))
		}
	}
}

// charge counts size bytes against the guarantee while the member is promoted, and against
// the weight otherwise. A negative size is a refund.
func (m *membership) charge(now time.Time, size int) {
	link := m.link
	if link == nil || link.byteBucket == nil {
		return
	}
	if m.guarantee == 0 || m.slot.InHeap() {
		m.node.queue.Charge(size, &link.queue)
		return
	}
	// A waiting member may make up for one late timer and one datagram of another member.
	elapsed := link.sched.elapsed(now)
	m.virtualClock = max(m.virtualClock, elapsed-maxLateness-link.byteBucket.timeFor(MaxDatagram))
	seconds := min(float64(size)/float64(m.guarantee), 1e6) // The cap prevents overflow.
	m.virtualClock += time.Duration(seconds * float64(time.Second))
	m.lag = elapsed - m.virtualClock
	if m.lag >= 0 {
		m.node.queue.Promote(int64(m.virtualClock))
	} else {
		m.node.queue.Demote()
		link.demoted.Put(&m.slot, int64(m.virtualClock))
	}
}
