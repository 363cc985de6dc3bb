package shaper

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestStreamsReachTheRateOnLateTimers(t *testing.T) {
	for _, rate := range []Rate{100, 64 * Kbit, Mbit, 100 * Mbit, 10 * Gbit} {
		for _, streams := range []int{1, 6, 100} {
			for _, burst := range []Amount{{}, Bytes(100), Bytes(0)} {
				s := newSim(Settings{Rate: rate, Burst: burst}).runLate(1)
				var all sendLog
				for range streams {
					s.writer(0, &all).send(endless)
				}
				s.run(20 * time.Second)
				near(t, fmt.Sprintf("the rate of %d streams with burst %v", streams, burst), all.rate(time.Second), rate, 0.002)
			}
		}
	}
}

func TestEveryRateThatIsSetApplies(t *testing.T) {
	s := newSim(Settings{Rate: 10 * Mbit, ClientRate: 4 * Mbit, ConnectionRate: 1.5 * Mbit}).runLate(2)
	var clients [4]sendLog
	for client, streams := range []int{1, 2, 5, 0} {
		for range streams {
			s.writer(client, &clients[client]).send(endless)
		}
	}
	s.run(20 * time.Second)
	for client, want := range []Rate{1.5 * Mbit, 3 * Mbit, 4 * Mbit} {
		near(t, fmt.Sprint("client ", client), clients[client].rate(time.Second), want, 0.005)
	}

	// A fourth client saturates the total rate. The first client needs less than its fair
	// share, and the other three divide the rest.
	for range 9 {
		s.writer(3, &clients[3]).send(endless)
	}
	s.run(20 * time.Second)
	for client, want := range []Rate{1.5 * Mbit, 8.5 * Mbit / 3, 8.5 * Mbit / 3, 8.5 * Mbit / 3} {
		near(t, fmt.Sprint("at the total rate, client ", client), clients[client].rate(21*time.Second), want, 0.03)
	}
}

func TestClientsGetEqualHalvesWhateverTheirStreams(t *testing.T) {
	for _, rate := range []Rate{64 * Kbit, 100 * Mbit, 5 * Gbit} {
		for _, chunk := range []int{32 << 10, 8 << 20} {
			if Rate(chunk)*1000 < 2*rate {
				continue // One such chunk in each dispatch is less than half of the rate.
			}
			s := newSim(Settings{Rate: rate}).runLate(3)
			var many sendLog
			for range 20 {
				s.writer(0, &many).send(endless)
			}
			one := s.writer(1)
			one.chunk = chunk
			one.send(endless)
			s.run(10 * time.Second)
			near(t, fmt.Sprintf("in chunks of %d, the lone stream", chunk), one.sent.rate(time.Second), rate/2, 0.02)
			near(t, "the twenty", many.rate(time.Second), rate/2, 0.02)
		}
	}
}

func TestFIFODividesTheRateByStream(t *testing.T) {
	s := newSim(Settings{Rate: 10 * Mbit, Sharing: FIFO})
	for range 4 {
		s.writer(0).send(endless)
	}
	one := s.writer(1).send(endless)
	s.run(20 * time.Second)
	near(t, "the lone stream", one.sent.rate(time.Second), 2*Mbit, 0.1)
}

func TestALargeWriteIsSentAtASteadyRate(t *testing.T) {
	const rate = 100 << 10
	s := newSim(Settings{Rate: rate})
	w := s.writer(0).send(4 << 20)
	s.run(time.Minute)
	near(t, "the time", w.sent[len(w.sent)-1].at, (4<<20-mtu)*time.Second/rate, 0.001)
	for at := 100 * ms; at < 40*time.Second; at += 100 * ms {
		near(t, "a tenth of a second", w.sent.between(at, at+100*ms), rate/10, 0.06)
	}
}

func TestSmallMessagesAreChargedTheirSizeAndDoNotWait(t *testing.T) {
	s := newSim(Settings{Rate: 31 * KB})
	w := s.writer(0)
	s.every(10*ms, 10*time.Second, func() {
		w.send(300)
		if w.left > 0 {
			t.Fatalf("a message waits at %v", s.now)
		}
	})
	s.run(10 * time.Second)
	if len(w.sent) != 1000 || s.dispatches > 0 {
		t.Errorf("%d messages passed, and the timer ran %d times", len(w.sent), s.dispatches)
	}
}

func TestASparseStreamOvertakesBackloggedStreams(t *testing.T) {
	for client := range 2 { // Client 0 also has the downloads, and client 1 has none.
		s := newSim(Settings{Rate: 10 * Mbit}).runLate(4)
		var all sendLog
		for range 8 {
			s.writer(0, &all).send(endless)
		}
		s.run(time.Second)
		sparse, waited := s.writer(client, &all), 0
		s.every(10*ms, 10*time.Second, func() {
			sparse.send(300)
			if sparse.left > 0 {
				waited++
			}
		})
		s.run(10 * time.Second)
		if waited > 5 {
			t.Errorf("%d of 1000 messages waited", waited)
		}
		near(t, "the sum", all.rate(time.Second), 10*Mbit, 0.005)
	}
}

func TestSmallWritesCannotOverdrawBeyondTheirFairShare(t *testing.T) {
	s := newSim(Settings{Rate: 10 * Mbit})
	bulk, eager := s.writer(0).send(endless), s.writer(1)
	eager.chunk = 1000
	eager.send(endless)
	s.run(10 * time.Second)
	near(t, "the bulk stream", bulk.sent.rate(time.Second), 5*Mbit, 0.02)
}

func TestStreamsThatStopFreeTheirRateAtOnce(t *testing.T) {
	s := newSim(Settings{Rate: 10 * Mbit})
	var rest sendLog
	var leavers []*writer
	for client := range 4 {
		s.writer(client, &rest).send(endless)
		leavers = append(leavers, s.writer(client).send(endless))
	}
	s.run(time.Second)
	leavers[0].stream.Close()
	leavers[1].stream.Close()
	leavers[2].stalled, leavers[3].stalled = true, true
	s.run(time.Second)
	near(t, "the next 200 ms", rest.between(time.Second, 1200*ms), int(10*Mbit/5), 0.05)
	near(t, "the rate", rest.rate(1100*ms), 10*Mbit, 0.002)
}

func TestReconnectingEarnsNothing(t *testing.T) {
	s := newSim(Settings{ClientRate: 10 * KB, Burst: Bytes(50_000)})
	var all sendLog
	s.every(100*ms, 10*time.Second, func() {
		w := s.writer(0, &all).send(endless)
		s.after(50*ms, w.stream.Close)
	})
	s.run(10 * time.Second)
	near(t, "the bytes", all.between(0, s.now), 150_000, 0.01)
}

func TestIdleClientsAreForgottenAndBounded(t *testing.T) {
	s := newSim(Settings{ClientRate: KB})
	for client := range maxIdleClients + 100 {
		s.writer(client).send(1000).stream.Close()
	}
	if got := s.Stats().Clients; got != maxIdleClients {
		t.Errorf("%d clients are remembered, want %d", got, maxIdleClients)
	}
	s.run(2 * time.Second)
	s.writer(0).stream.Close()
	if got := s.Stats().Clients; got != 1 {
		t.Errorf("%d clients are remembered with full buckets, want just the last", got)
	}
}

func TestManyStreamsCostFewWritesAndSumEvenly(t *testing.T) {
	s := newSim(Settings{ConnectionRate: Mbit})
	var all sendLog
	for range 1000 {
		s.writer(0, &all).send(endless)
	}
	s.run(5 * time.Second)
	near(t, "the sum", all.rate(time.Second), Gbit, 0.005)
	if perSecond := len(all) / 5; perSecond > 3000 {
		t.Errorf("%d writes a second", perSecond)
	}
	for at := time.Second; at < s.now; at += 50 * ms {
		near(t, "50 ms", all.between(at, at+50*ms), int(Gbit/20), 0.2)
	}
}

func TestManyStreamsLeaveOtherShapersSmooth(t *testing.T) {
	s := newSim(Settings{ConnectionRate: 128 * Kbit})
	for range 2000 {
		s.writer(0).send(endless)
	}
	s.Shaper = s.sched.New(Settings{Rate: Mbit})
	lone := s.writer(0).send(endless)
	s.run(3 * time.Second)
	for at := time.Second; at < s.now; at += 50 * ms {
		near(t, "50 ms", lone.sent.between(at, at+50*ms), int(Mbit/20), 0.15)
	}
}

func TestManyFastStreamsKeepBoundedQuanta(t *testing.T) {
	s := newSim(Settings{ConnectionRate: 50 * Mbit})
	var all sendLog
	for range 200 {
		s.writer(0, &all).send(endless)
	}
	s.run(time.Second)
	if largest := slices.MaxFunc(all, func(a, b sendRecord) int { return a.bytes - b.bytes }); largest.bytes > 2*efficientWrite {
		t.Errorf("a write had %d bytes", largest.bytes)
	}
}

func TestLongRoundsDropNoDatagramsOfAFlowWithinItsFairShare(t *testing.T) {
	s := newSim(Settings{ClientRate: Mbit})
	for client := range 1000 {
		s.writer(client).send(endless)
	}
	s.run(2 * time.Second)
	call := s.sender(0).flood(50, 1000, 4*time.Second) // 40% of the rate
	s.run(5 * time.Second)
	if wait := slices.Max(call.waits); len(call.received) < len(call.offered) || wait > 50*ms {
		t.Errorf("%d of %d arrived, after up to %v", len(call.received), len(call.offered), wait)
	}
}

func TestNoTimerRunsWhileNothingWaits(t *testing.T) {
	s := newSim(Settings{Rate: Mbit})
	s.writer(0).send(100_000)
	s.run(time.Second)
	if s.events.Len() > 0 {
		t.Errorf("a timer is set for %v", time.Duration(s.events.Min().Key()))
	}
}

func TestAChangeTakesEffectAtOnce(t *testing.T) {
	s := newSim(Settings{})
	w := s.writer(0)
	w.chunk = 1 << 20
	w.send(endless)
	for _, settings := range []Settings{{Rate: 100}, {Rate: 10 * MB}, {Rate: 1000}, {ConnectionRate: MB}, {ClientRate: 2 * MB, Sharing: FIFO}} {
		s.run(100 * ms)
		s.Set(settings)
		start := s.now
		s.run(time.Second)
		rate := max(settings.Rate, settings.ClientRate, settings.ConnectionRate)
		if got := Rate(w.sent.between(start+1, s.now)); got < 0.98*rate || got > 1.01*rate+mtu {
			t.Errorf("%v bytes in the second after %+v", got, settings)
		}
	}
}

func TestChangingSettingsCreatesNoTokens(t *testing.T) {
	s := newSim(Settings{Rate: MB, Burst: Bytes(100_000)})
	w := s.writer(0).send(endless)
	s.every(ms, 10*time.Second, func() { s.Set(Settings{Rate: MB, Burst: Bytes(100_000 + int64(s.now/ms%2))}) })
	s.run(10 * time.Second)
	near(t, "the bytes", w.sent.between(0, s.now), 10_100_000, 0.001)
}

func TestResetEndsOnlyTheStreamThatOverruns(t *testing.T) {
	s := newSim(Settings{Rate: 100 * KB, Queue: Bytes(20_000), Overflow: Reset})
	polite, greedy := s.writer(0).send(15_000), s.writer(1)
	s.run(10 * ms)
	greedy.send(19_000)
	s.run(time.Second)
	if polite.err != nil || polite.left > 0 || !errors.Is(greedy.err, ErrOverrun) || s.Stats().Overruns != 1 {
		t.Errorf("the polite stream has %d left and %v; the greedy one has %v", polite.left, polite.err, greedy.err)
	}
}
