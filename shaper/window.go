package shaper

import (
	"cmp"
	"math"
	"time"
)

// This file estimates what one stream will get, for a user who sizes TCP's receive window by it.

// windowMargin is added to the round trip, so that a late timer does not find the socket empty.
const windowMargin = 10 * time.Millisecond

// FairShare returns what one more flow of a client would get if all open flows were busy: its
// rate, and the least that it would get at a time. Both are zero if nothing limits it. A nil class is
// the shaper's own settings.
func (s *Shaper) FairShare(id Client, class *Class) (rate Rate, turn int) {
	s.root.sched.mu.Lock()
	defer s.root.sched.mu.Unlock()
	clientFlows := 1
	if c := s.clients[id]; c != nil {
		clientFlows += c.flows
	}
	flows := s.leaves.Len() + 1
	rate = s.fairRate(class, clientFlows, flows)
	return rate, during(sliceAmong(flows), float64(rate))
}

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
	if link := s.member.link; link != nil {
		divide(link.level.Rate, max(flows, link.queue.Leaves()))
	}
	return fair
}

// Window returns the receive window with which a sender at the given round-trip time keeps
// the stream busy: the bandwidth-delay product of its fair rate, plus two quanta. If idle flows
// leave the stream more than its fair rate, the rate that was measured takes its place, and
// is doubled so that the window never is what holds it back.
//
// It returns [math.MaxInt] for a stream that is unlimited or policed.
func (s *Stream) Window(roundTrip time.Duration, measured Rate) int {
	s.sched.mu.Lock()
	defer s.sched.mu.Unlock()
	if s.closed() || s.Policed() {
		return math.MaxInt
	}
	fair := s.shaper.fairRate(s.class, s.client.flows, s.shaper.leaves.Len())
	if fair == 0 {
		return math.MaxInt
	}
	turn := math.MaxInt
	for g := range s.gates() {
		turn = min(turn, g.share())
	}
	return during(roundTrip+windowMargin, float64(max(fair, 2*measured))) + 2*clamp(float64(turn))
}
