package shaper

import (
	"time"

	"github.com/weir/weir/internal/minheap"
)

// A guarantee on a link uses the Virtual Clock algorithm. Each byte that is sent under the
// guarantee advances the member's clock by the time that the byte takes at the guaranteed
// rate. While that clock is behind real time, the member is promoted: it has strict
// priority, and its traffic is not charged to its weight.

// LinkSettings are the limits of a [Link]. Each field has the same meaning as in [Settings].
type LinkSettings struct {
	Rate         Rate
	Trace        *Trace
	Burst, Queue Amount
	Pooled       Pooled
}

// Limit returns the limit that results from s.
func (s LinkSettings) Limit() Limit { return s.forShaper().Levels().Total }

// forShaper returns the settings of a shaper that has the same limit as the link.
func (s LinkSettings) forShaper() Settings {
	return Settings{Rate: s.Rate, Trace: s.Trace, Burst: s.Burst, Queue: s.Queue, Pooled: s.Pooled}
}

// A Link is one direction of a line that several shapers use together. A shaper becomes a
// member by naming the link in its [Settings]. While the link is saturated, the members'
// guarantees are met first, and their weights divide the rest. A Link is safe for
// concurrent use.
type Link struct {
	node
	// demoted holds the members that are ahead of their guarantee, by their virtual clock.
	demoted minheap.Heap[*Shaper]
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
	next := &NewClass(settings.forShaper()).total
	if next.Rate > 0 {
		// A guarantee reserves the same fraction of the queue as of the rate. A queue that is
		// bounded in packets is taken to hold full-size packets.
		packetLength := float64(mtu + next.rules.PacketOverhead)
		queueLength := min(float64(next.Queue.Bytes), float64(next.Queue.Packets)*packetLength)
		next.rules.ProtectedPerGuarantee = queueLength / float64(next.Rate)
	}
	l.flushIfChanging(now, next)
	l.setLevel(now, next)
	l.serveTree(now)
	l.dropExcess()
}

// promoteDue promotes the members that are no longer ahead of their guarantee. Promotion
// needs no timer, because it matters only when the link is about to serve data.
func (l *Link) promoteDue(now time.Time) {
	elapsed := int64(l.sched.elapsed(now))
	for first := l.demoted.Min(); first != nil && first.Key() <= elapsed; first = l.demoted.Min() {
		l.demoted.Remove(first)
		first.Value.queue.SetPromoted(true, first.Key())
	}
}

// setLink moves the shaper, with its queued data, to link, which may be nil. It also starts
// the given guarantee. s.settings must still hold the previous link and guarantee.
func (s *Shaper) setLink(now time.Time, link *Link, guarantee Rate) {
	old := s.settings.Link
	if link == old && guarantee == s.settings.Guarantee {
		return
	}
	if link != nil && link.sched != s.sched {
		panic("shaper: the link belongs to another scheduler")
	}
	switch link {
	case old:
	case nil:
		s.moveTo(nil)
	default:
		s.moveTo(&link.node)
	}
	if old != nil {
		old.demoted.Remove(&s.demotedSlot)
		old.cancelUnneededWaits()
	}
	s.markDirty()
	s.virtualClock = s.sched.elapsed(now)
	s.queue.SetPromoted(link != nil && guarantee > 0, int64(s.virtualClock))
}

// updateGuarantee is called when data arrives at an empty flow. A member that had no waiting
// data keeps only maxCatchUp of its unused guarantee, or the credit that it had after its last send if
// that is larger.
func (s *Shaper) updateGuarantee(now time.Time) {
	if link := s.settings.Link; link != nil && s.settings.Guarantee > 0 {
		link.promoteDue(now)
		if s.queue.Len() == 0 {
			s.virtualClock = max(s.virtualClock, s.sched.elapsed(now)-max(maxCatchUp, s.clockLag))
		}
	}
}

// chargeLink counts size bytes against the shaper's guarantee while the shaper is promoted,
// and against its weight otherwise. A negative size is a refund.
func (s *Shaper) chargeLink(now time.Time, size int) {
	link, guarantee := s.settings.Link, s.settings.Guarantee
	if link == nil || link.byteBucket == nil {
		return
	}
	if guarantee == 0 || s.demotedSlot.InHeap() {
		s.queue.Charge(size, &link.queue)
		return
	}
	// A waiting member may make up for one late timer and one datagram of another member.
	elapsed := s.sched.elapsed(now)
	s.virtualClock = max(s.virtualClock, elapsed-maxLateness-link.byteBucket.timeFor(maxDatagram))
	seconds := min(float64(size)/float64(guarantee), 1e6) // The cap prevents overflow.
	s.virtualClock += time.Duration(seconds * float64(time.Second))
	s.clockLag = elapsed - s.virtualClock
	s.queue.SetPromoted(s.clockLag >= 0, int64(s.virtualClock))
	if s.clockLag < 0 {
		link.demoted.Put(&s.demotedSlot, int64(s.virtualClock))
	}
}
