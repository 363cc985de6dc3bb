package shaper

import (
	"cmp"
	"math"
	"time"
)

// This file estimates the rate of one stream, so that the stream's user can size TCP's
// receive window.

// windowMargin is added to the round-trip time, so that the socket still has data when a
// timer is late.
const windowMargin = 10 * time.Millisecond

// FairShare estimates the rate and the smallest quantum that a new flow of the given client
// would get if all open flows were busy. Both are zero if no rate would limit the flow. A
// nil class means the shaper's own settings.
func (s *Shaper) FairShare(id Client, class *Class) (rate Rate, quantum int) {
	s.sched.mu.Lock()
	defer s.sched.mu.Unlock()
	clientFlows := 1
	if c := s.findClient(id); c != nil {
		clientFlows += c.flows
	}
	flows := s.flows.Len() + 1
	rate = s.fairRate(class, clientFlows, flows)
	return rate, tokensIn(roundAmong(flows), rate)
}

// fairRate divides each limit equally among the flows below it, and returns the lowest
// result, or zero if there is no limit.
func (s *Shaper) fairRate(class *Class, clientFlows, flows int) (fair Rate) {
	divide := func(limit Rate, among int) {
		if share := limit / Rate(among); share > 0 && (fair == 0 || share < fair) {
			fair = share
		}
	}
	class = cmp.Or(class, s.class)
	divide(class.connection.Rate, 1)
	divide(class.client.Rate, clientFlows)
	divide(s.class.total.Rate, flows)
	if link := s.settings.Link; link != nil {
		divide(link.level.Rate, max(flows, link.queue.Leaves()))
	}
	return fair
}

// Window returns the receive window that lets a sender with the given round-trip time keep
// the stream busy: the bandwidth-delay product of the stream's fair share, plus two quanta.
// A stream gets more than its fair share while other flows are idle. So Window uses twice
// the measured rate if that is higher, which keeps the window from becoming the limit.
//
// Window returns [math.MaxInt] for a stream that is unlimited, policed or closed.
func (s *Stream) Window(roundTrip time.Duration, measured Rate) int {
	s.sched.mu.Lock()
	defer s.sched.mu.Unlock()
	if s.closed() || s.Policed() {
		return math.MaxInt
	}
	fair := s.shaper.fairRate(s.class, s.client.flows, s.shaper.flows.Len())
	if fair == 0 {
		return math.MaxInt
	}
	quantum := math.MaxInt
	for b := range s.pathBuckets() {
		quantum = min(quantum, b.quantum())
	}
	return tokensIn(roundTrip+windowMargin, max(fair, 2*measured)) + 2*clamp(float64(quantum))
}
