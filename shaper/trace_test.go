package shaper

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func mustTrace(t *testing.T, times ...uint32) *Trace {
	t.Helper()
	var builder TraceBuilder
	for _, at := range times {
		if !builder.Add(at) {
			t.Fatalf("the time %d is out of order", at)
		}
	}
	trace, err := builder.Trace()
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func TestABacklogFollowsATraceSecondBySecond(t *testing.T) {
	perSecond, random := []int{400, 20, 0, 3000, 150, 1000}, rand.New(rand.NewPCG(1, 1))
	var times []uint32
	for second, n := range perSecond {
		for range n {
			at := 10 + random.IntN(900)
			if n == 1000 { // All opportunities of this second are at one instant.
				at = 500
			}
			times = append(times, uint32(1000*second+at))
		}
	}
	slices.Sort(times)
	for _, kind := range []string{"a stream", "ten streams", "datagrams"} {
		s := newSim(Settings{Trace: mustTrace(t, append(times, 6000)...), Queue: Bytes(10 << 20)}).runLate(7)
		s.run(1234 * ms) // The trace must not start before the traffic does.
		var all sendLog
		if kind == "datagrams" {
			s.sender(0, &all).flood(8000, 700, 12*time.Second)
		} else {
			for range map[string]int{"a stream": 1, "ten streams": 10}[kind] {
				s.writer(0, &all).send(endless)
			}
		}
		start := s.now
		s.run(12 * time.Second)
		for second := range time.Duration(12) {
			got, want := all.between(start+second*time.Second, start+(second+1)*time.Second), mtu*perSecond[second%6]
			near(t, fmt.Sprintf("%s, in second %d,", kind, second), got+1, want+1, 0.02)
		}
	}
}

func TestDeliveryOpportunitiesAreSplitCombinedAndLost(t *testing.T) {
	s := newSim(Settings{Trace: mustTrace(t, 0, 100, 200, 350), Queue: Packets(100)})
	d := s.sender(0)
	d.offer(3, 500)
	d.offer(1, 4000)
	s.run(10_050 * ms)
	d.offer(1, 100)
	s.run(time.Second)
	want := []time.Duration{0, 0, 0, 350 * ms, 100 * ms}
	if !slices.EqualFunc(d.waits, want, func(got, want time.Duration) bool { return got.Truncate(ms) == want }) {
		t.Errorf("the datagrams waited %v, want %v", d.waits, want)
	}
}

func TestAFlowKeepsItsQueueThroughAPauseAndAMove(t *testing.T) {
	s := newSim(Settings{})
	d, w := s.sender(0), s.writer(0)
	paused, slow := NewClass(Settings{Paused: true}), NewClass(Settings{ClientRate: 100 * KB, Queue: Time(time.Minute)})
	d.flow.Assign(clientNumber(0), paused)
	w.stream.Assign(clientNumber(0), paused)
	d.offer(100, 1000)
	w.send(100_000)
	s.run(time.Second)
	if len(d.sent)+len(w.sent) > 0 {
		t.Fatal("something passed a pause")
	}
	d.flow.Assign(clientNumber(1), slow)
	w.stream.Assign(clientNumber(1), slow)
	s.run(time.Minute)
	if len(d.received) != 100 || !slices.IsSorted(d.received) || w.left > 0 {
		t.Fatalf("%d datagrams passed, and %d bytes are left", len(d.received), w.left)
	}
	near(t, "the time for both", max(d.sent[99].at, w.sent[len(w.sent)-1].at), 3*time.Second, 0.01)
}

func TestATraceMatchesItsListOfTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for _, length := range []int{0, 1, runsPerIndexEntry - 1, runsPerIndexEntry, runsPerIndexEntry + 1, 500} {
		var times []uint32
		var at uint32
		for range length {
			times = append(times, slices.Repeat([]uint32{at}, 1+random.IntN(200))...)
			at += 1 + random.Uint32N(200)
		}
		times = append(times, at+1)
		trace := mustTrace(t, times...)
		for at := range times[len(times)-1] {
			if want, _ := slices.BinarySearch(times, at+1); trace.countBy(at) != int64(want) {
				t.Fatalf("%d opportunities by %d ms, want %d", trace.countBy(at), at, want)
			}
		}
		busiest := 0
		for n, at := range times {
			if got := trace.timeOf(int64(n)); got != time.Duration(at)*ms {
				t.Fatalf("opportunity %d is at %v, want %d ms", n, got, at)
			}
			after, _ := slices.BinarySearch(times, at+uint32(maxLateness.Milliseconds())+1)
			busiest = max(busiest, after-n)
		}
		if trace.peak != 2*mtu*busiest {
			t.Errorf("the peak is %d, want %d", trace.peak, 2*mtu*busiest)
		}
		if !trace.Equal(mustTrace(t, times...)) || trace.Equal(mustTrace(t, append(times, at+1)...)) {
			t.Error("Equal does not follow the times")
		}
	}
}
