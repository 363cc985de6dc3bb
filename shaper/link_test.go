package shaper

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
)

// onLink replaces the sim's shaper with a new member of link, calls f, and returns the member.
func (s *sim) onLink(link *Link, settings Settings, f func()) *Shaper {
	settings.Link = link
	s.Shaper = New(settings)
	f()
	return s.Shaper
}

func newLink(rate Rate) (*sim, *Link) {
	s := newSim(Settings{})
	return s, s.sched.NewLink(LinkSettings{Rate: rate})
}

func TestGuaranteesComeFirstAndWeightsDivideTheRest(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		rate := rapid.SampledFrom([]Rate{Mbit, 20 * Mbit, Gbit}).Draw(t, "rate")
		s, link := newLink(rate)
		s.runLate(rapid.Uint64().Draw(t, "lateness"))
		members := make([]Settings, rapid.IntRange(2, 4).Draw(t, "members"))
		sent := make([]sendLog, len(members))
		rest, weights := rate, 0
		for i := range members {
			m := &members[i]
			m.Weight, m.Guarantee = rapid.SampledFrom([]int{1, 1, 2, 3, 9, 20}).Draw(t, "weight"), rate*Rate(rapid.SampledFrom([]float64{0, 0, 0.05, 0.2}).Draw(t, "guarantee"))
			m.Sharing = rapid.SampledFrom([]Sharing{Fair, FIFO}).Draw(t, "sharing")
			rest, weights = rest-m.Guarantee, weights+m.Weight
			s.onLink(link, *m, func() {
				if rate < Gbit && rapid.Bool().Draw(t, "udp") {
					s.sender(0, &sent[i]).flood(int(rate/1000), 1000, time.Minute)
					return
				}
				for client := range rapid.SampledFrom([]int{1, 3, 30}).Draw(t, "streams") {
					s.writer(client%2, &sent[i]).send(endless)
				}
			})
		}
		length := 6 * time.Second
		if rate == Mbit {
			length *= 5
		}
		s.run(time.Second + length)
		// Each end of the interval may be off by one datagram or one quantum.
		edges := Rate(2*max(mtu, link.byteBucket.quantum())) / Rate(length.Seconds())
		for i, m := range members {
			got, want := Rate(sent[i].between(time.Second, s.now))/Rate(length.Seconds()), m.Guarantee+rest*Rate(m.Weight)/Rate(weights)
			if off := 0.02*want + edges; got < want-off || got > want+off {
				t.Fatalf("member %d got %.0f B/s, want %.0f", i, got, want)
			}
		}
	})
}

func TestAMembersUnusedRateGoesToTheOthersAtOnce(t *testing.T) {
	s, link := newLink(10 * Mbit)
	var steady, intermittent *writer
	s.onLink(link, Settings{}, func() { steady = s.writer(0).send(endless) })
	s.onLink(link, Settings{Guarantee: 8 * Mbit}, func() { intermittent = s.writer(0) })
	s.run(10 * time.Second)
	intermittent.send(int(9 * Mbit * 2))
	s.run(10 * time.Second)

	near(t, "before", steady.sent.between(0, 10*time.Second), int(10*Mbit*10), 0.002)
	near(t, "beside the other", steady.sent.between(10300*ms, 11900*ms), int(Mbit*16/10), 0.02)
	near(t, "just after", steady.sent.between(12050*ms, 12150*ms), int(10*Mbit/10), 0.06)
}

func TestAMembersOwnRateHoldsOnALink(t *testing.T) {
	s, link := newLink(10 * Mbit)
	var capped, other *writer
	s.onLink(link, Settings{Rate: 2 * Mbit, Weight: 100}, func() { capped = s.writer(0).send(endless) })
	s.onLink(link, Settings{}, func() { other = s.writer(0).send(endless) })
	s.run(10 * time.Second)
	near(t, "the capped member", capped.sent.rate(time.Second), 2*Mbit, 0.01)
	near(t, "the other member", other.sent.rate(time.Second), 8*Mbit, 0.01)
}

func TestClientsShareAMembersPartOfALinkEvenly(t *testing.T) {
	s, link := newLink(100 * Mbit)
	var many, one sendLog
	s.runLate(1).onLink(link, Settings{}, func() {
		for range 20 {
			s.writer(0, &many).send(endless)
		}
		s.writer(1, &one).send(endless)
	})
	s.onLink(link, Settings{}, func() { s.writer(0).send(endless) })
	s.run(10 * time.Second)
	near(t, "twenty connections", many.rate(time.Second), 25*Mbit, 0.02)
	near(t, "one connection", one.rate(time.Second), 25*Mbit, 0.02)
}

func TestASparseFlowDoesNotWaitOnASaturatedLink(t *testing.T) {
	s, link := newLink(Mbit)
	var typist *sender
	s.onLink(link, Settings{Weight: 10}, func() { s.writer(0).send(endless) })
	s.run(time.Second + 2*ms)
	s.onLink(link, Settings{}, func() { typist = s.sender(0).flood(10, 100, 5*time.Second) })
	s.run(6 * time.Second)
	if len(typist.waits) != 50 || slices.Max(typist.waits) > 0 {
		t.Errorf("the datagrams waited %v", typist.waits)
	}
}

func TestAShaperMovesBetweenLinksWithItsQueuedData(t *testing.T) {
	s, slow := newLink(Mbit)
	fast := s.sched.NewLink(LinkSettings{Rate: 10 * Mbit})
	var stays, moves *writer
	var queued *sender
	s.onLink(slow, Settings{}, func() { stays = s.writer(0).send(endless) })
	mover := s.onLink(slow, Settings{Guarantee: Kbit}, func() { moves, queued = s.writer(0).send(endless), s.sender(1) })
	s.run(time.Second)
	queued.offer(10, 1000)
	mover.Set(Settings{Link: fast})
	s.run(3 * time.Second)
	near(t, "the shaper that stayed", stays.sent.rate(1100*ms), Mbit, 0.01)
	near(t, "the shaper that moved", moves.sent.rate(1100*ms), 10*Mbit, 0.01)

	moves.stalled = true
	s.run(time.Second)
	mover.Set(Settings{})
	if len(queued.received) != 10 || fast.queue.Len() != 0 || slow.queue.Len() != 1 {
		t.Errorf("%d datagrams came; the links hold %d and %d entries", len(queued.received), fast.queue.Len(), slow.queue.Len())
	}
}

func TestUnseenClientsShareTheOverflowBucketUntilTheyReturn(t *testing.T) {
	s := newSim(Settings{ClientRate: 100 * KB, Queue: Bytes(0)})
	once := func(client int) int {
		d := &sender{sim: s}
		f := s.OpenFlow(clientNumber(client), nil, d)
		defer f.Close()
		d.offered = []time.Duration{0}
		return 1 - f.Offer(make([]byte, 1000))
	}
	passed := 0
	for client := range 2 * maxIdleClients {
		passed += once(client)
	}
	if stats := s.Stats(); passed > maxIdleClients+3 || stats.Clients > maxIdleClients+1 || stats.Unseen < maxIdleClients-2 {
		t.Errorf("%d passed, with %+v", passed, stats)
	}
	if first, retry := once(-1), once(-1); first != 0 || retry != 1 {
		t.Errorf("a new client passed %d at first and %d on a retry", first, retry)
	}

	a := s.writer(-2).send(endless)
	once(-3) // This refills the table, since the overflow client no longer counts as idle.
	b := s.writer(-4).send(endless)
	s.run(3 * time.Second)
	near(t, "two unseen clients at first", a.sent.between(0, time.Second)+b.sent.between(0, time.Second), 100_000, 0.05)
	near(t, "the first of those clients later", a.sent.rate(1100*ms), 100*KB, 0.01)
}

func TestABurstyMemberKeepsItsPartOfTheQueue(t *testing.T) {
	for _, settings := range []Settings{{Guarantee: 8 * Mbit}, {Weight: 20}} {
		s, link := newLink(10 * Mbit)
		video := s.onLink(link, settings, func() {
			d := s.sender(0)
			s.every(100*ms, 5*time.Second, func() { d.offer(75, 1000) })
		})
		for range 2 {
			s.onLink(link, Settings{}, func() { s.sender(0).flood(2000, 1000, 5*time.Second) })
		}
		s.run(6 * time.Second)
		if video.Stats().Overflowed > 0 {
			t.Errorf("under %+v, the member had %+v", settings, video.Stats())
		}
	}
}

func TestLargeDatagramsTakeNoMoreThanTheirFairShare(t *testing.T) {
	for want, settings := range map[Rate]Settings{7500 * Kbit: {Weight: 3}, 9500 * Kbit: {Guarantee: 9 * Mbit}} {
		s, link := newLink(10 * Mbit)
		var stream *writer
		s.onLink(link, settings, func() { stream = s.writer(0).send(endless) })
		s.onLink(link, Settings{}, func() { s.sender(0).flood(30, 60_000, time.Minute) })
		s.run(time.Minute)
		near(t, "the stream", stream.sent.rate(time.Second), want, 0.005)
	}
}

func TestALinksQueueInPacketsIsDividedByPackets(t *testing.T) {
	for name, test := range map[string]struct {
		settings        Settings
		burst, flooding int // the member's datagrams of 1400 bytes, and the size of the flood's datagrams
	}{
		"a few large datagrams beside many small ones": {Settings{}, 20, 64},
		"large datagrams within a guarantee":           {Settings{Guarantee: 8 * Mbit}, 70, 1400},
	} {
		s, link := newLink(10 * Mbit)
		link.Set(LinkSettings{Rate: 10 * Mbit, Queue: Packets(100)})
		member := s.onLink(link, test.settings, func() { s.sender(0).offer(test.burst, 1400) })
		flood := s.onLink(link, Settings{}, func() { s.sender(0).offer(1000, test.flooding) })
		if member.Stats().Overflowed > 0 || flood.Stats().Overflowed == 0 {
			t.Errorf("%s: the member had %+v, and the flood %+v", name, member.Stats(), flood.Stats())
		}
	}
}
