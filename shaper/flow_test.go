package shaper

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestOverloadDeliversTheRateWithBoundedDelay(t *testing.T) {
	for _, rate := range []Rate{Mbit, 200 * Mbit} {
		s := newSim(Settings{Rate: rate, Queue: Time(50 * ms)})
		d := s.sender(0).flood(int(2*rate/1000), 1000, 4*time.Second)
		s.run(5 * time.Second)
		near(t, "the rate", d.sent.rate(time.Second), rate, 0.002)
		if worst := slices.Max(d.waits); worst > 50*ms+minRound || worst < 40*ms || !slices.IsSorted(d.received) {
			t.Errorf("the longest wait is %v; in order: %t", worst, slices.IsSorted(d.received))
		}
		if stats := s.Stats(); int(stats.Overflowed) != len(d.offered)-len(d.received) {
			t.Errorf("%d of %d came, and the counters say %+v", len(d.received), len(d.offered), stats)
		}
	}
}

func TestWhichDatagramsPass(t *testing.T) {
	tests := map[string]struct {
		settings Settings
		want     []int // the numbers that pass, of six 1000-byte datagrams offered at once
	}{
		"drop":                  {Settings{Rate: KB, Queue: Bytes(2000)}, []int{0, 1, 2}},
		"drop-oldest":           {Settings{Rate: KB, Queue: Bytes(2000), Overflow: DropOldest}, []int{0, 4, 5}},
		"a queue in packets":    {Settings{Rate: KB, Queue: Packets(3)}, []int{0, 1, 2, 3}},
		"a plain token bucket":  {Settings{Rate: KB, Burst: Bytes(3500), Queue: Bytes(0)}, []int{0, 1, 2}},
		"a tiny queue":          {Settings{Rate: KB, Queue: Bytes(1)}, []int{0, 1}},
		"a packet bucket":       {Settings{PacketRate: 1, PacketBurst: 2, Queue: Bytes(0)}, []int{0, 1}},
		"a client's packets":    {Settings{ClientPacketRate: 1, Queue: Time(2 * time.Second)}, []int{0, 1, 2}},
		"the narrowest queue":   {Settings{Rate: 2 * KB, ConnectionRate: KB, Queue: Time(2 * time.Second)}, []int{0, 1, 2}},
		"larger than the burst": {Settings{Rate: KB, Burst: Bytes(10)}, []int{0, 1, 2, 3, 4, 5}},
		"no limit":              {Settings{Queue: Bytes(0)}, []int{0, 1, 2, 3, 4, 5}},
	}
	for name, test := range tests {
		s := newSim(test.settings)
		d := s.sender(0)
		d.offer(6, 1000)
		s.run(time.Minute)
		if !slices.Equal(d.received, test.want) {
			t.Errorf("%s: %v passed, want %v", name, d.received, test.want)
		}
	}
}

func TestARefusedDatagramChangesNoBucket(t *testing.T) {
	s := newSim(Settings{Rate: KB, ClientPacketRate: 1, PacketBurst: 2, Queue: Bytes(0)})
	d := s.sender(0)
	d.offer(50, 1000) // The first datagram leaves tokens for 500 bytes and one packet.
	d.offer(1, 500)
	other := s.sender(1)
	s.run(400 * ms)
	d.offer(50, 100) // The byte bucket has tokens, but the packet bucket has none.
	other.offer(1, 400)
	if !slices.Equal(d.received, []int{0, 50}) || len(other.received) != 1 {
		t.Errorf("%v passed, and %v of the other client", d.received, other.received)
	}
}

type counter int

func (c *counter) Send(datagrams [][]byte) { *c += counter(len(datagrams)) }

func TestEmptyDatagramsTakeQueueSpace(t *testing.T) {
	s := newSim(Settings{Rate: KB, Queue: Bytes(10 * minDatagramLoad)})
	var passed counter
	flow := s.OpenFlow(clientNumber(0), nil, &passed)
	flow.Offer(make([]byte, 5000)) // This puts the bucket into debt.
	dropped := flow.Offer(make([][]byte, 100)...)
	s.run(time.Minute)
	if dropped != 90 || passed != 11 {
		t.Errorf("%d were dropped and %d passed, want 90 and 11", dropped, passed)
	}
}

func TestAVideoFrameIsSmoothedNotDropped(t *testing.T) {
	s := newSim(Settings{Rate: 10 * Mbit})
	d := s.sender(0)
	s.every(100*ms, time.Second, func() { d.offer(30, 1200) })
	s.run(2 * time.Second)
	if len(d.received) != 300 {
		t.Errorf("%d of 300 passed", len(d.received))
	}
	near(t, "the wait of a frame's end", slices.Max(d.waits), 24*ms, 0.05)
}

func TestALightFlowLosesNothingBesideAFlood(t *testing.T) {
	for _, settings := range []Settings{{Rate: Mbit}, {PacketRate: 200}, {Rate: Mbit, PacketRate: 200}, {Rate: Mbit, Overflow: DropOldest}} {
		for _, size := range []int{10, 1400} {
			for client := range 2 {
				s := newSim(settings).runLate(5)
				s.sender(0).flood(20_000, size, 3*time.Second)
				light := s.sender(client).flood(30, 1000, 3*time.Second)
				s.run(5 * time.Second)
				if len(light.received) != len(light.offered) {
					t.Errorf("%+v: beside datagrams of %d, %d of %d passed", settings, size, len(light.received), len(light.offered))
				}
			}
		}
	}
}

func TestALightFlowOfLargeDatagramsLosesNothingBesideAFlood(t *testing.T) {
	s := newSim(Settings{Rate: Mbit})
	flood := s.sender(0).flood(1000, 1200, 5*time.Second)
	light := s.sender(0).flood(2, 8193, 5*time.Second)
	s.sender(0).flood(100, 16_000, 5*time.Second) // These datagrams never fit the queue, and must displace nothing.
	s.run(6 * time.Second)
	if len(light.received) != len(light.offered) {
		t.Errorf("%d of %d passed", len(light.received), len(light.offered))
	}
	near(t, "the flood", flood.sent.rate(time.Second), Mbit-2*8193, 0.05)
}

func TestAFloodCannotTakeAllOfTheMemory(t *testing.T) {
	s := newSim(Settings{Rate: 100 * KB, Queue: Time(time.Second)})
	s.limitMemory(64_000)
	s.sender(0).flood(1000, 1200, 5*time.Second)
	light := s.sender(1).flood(10, 2000, 5*time.Second)
	s.run(6 * time.Second)
	if len(light.received) != len(light.offered) || s.Stats().OutOfMemory == 0 {
		t.Errorf("%d of %d passed, and the counters say %+v", len(light.received), len(light.offered), s.Stats())
	}
}

func TestFIFOMakesALightFlowWaitBehindEarlierData(t *testing.T) {
	s := newSim(Settings{Rate: 100 * KB, Sharing: FIFO, Queue: Time(time.Second)})
	s.sender(0).offer(51, 1000)
	light := s.sender(1)
	light.offer(1, 100)
	s.run(time.Second)
	near(t, "the wait", light.waits[0], 496*ms, 0.01)
}

func TestStreamsAndDatagramsShareOneLimit(t *testing.T) {
	// Under both limits, the fraction of the packet rate that UDP gets equals the fraction of
	// the byte rate that TCP gets.
	for packetRate, want := range map[PacketRate]Rate{0: 5 * Mbit, 100: 100 * KB / 1.08} {
		s := newSim(Settings{Rate: 10 * Mbit, PacketRate: packetRate}).runLate(6)
		w, d := s.writer(0).send(endless), s.sender(0).flood(5000, 1000, 10*time.Second)
		s.run(10 * time.Second)
		near(t, fmt.Sprintf("at %v packets a second, UDP", packetRate), d.sent.rate(time.Second), want, 0.02)
		near(t, "TCP", w.sent.rate(time.Second), 10*Mbit-want, 0.02)
	}
}

func TestMemoryBoundsWhatIsQueued(t *testing.T) {
	s := newSim(Settings{Rate: KB, Queue: Bytes(1 << 30)})
	s.limitMemory(10_000)
	d := s.sender(0)
	d.offer(100, 1000)
	if stats := s.Stats(); stats.Queued != 4 || stats.OutOfMemory != 95 {
		t.Errorf("the counters say %+v", stats)
	}
	d.flow.Close()
	if stats := s.Stats(); stats.Abandoned != 4 || s.memory.Used() != 0 {
		t.Errorf("after closing, the counters say %+v, and %d bytes are used", stats, s.memory.Used())
	}
}

func TestAChangeKeepsTheDatagramsThatFit(t *testing.T) {
	s := newSim(Settings{Rate: KB, Queue: Packets(100)})
	d := s.sender(0)
	d.offer(101, 1000)
	s.Set(Settings{Rate: KB, Queue: Packets(10)})
	s.Set(Settings{})
	s.run(0)
	if len(d.received) != 11 || !slices.IsSorted(d.received) {
		t.Errorf("%v passed, want the first 11", d.received)
	}
}

func BenchmarkOffer(b *testing.B) {
	for name, settings := range map[string]Settings{"passing": {Rate: 1000 * Gbit, ClientRate: 1000 * Gbit}, "overflowing": {Rate: Mbit}} {
		b.Run(name, func(b *testing.B) {
			flow := New(settings).OpenFlow(clientNumber(0), nil, new(counter))
			defer flow.Close()
			batch := slices.Repeat([][]byte{make([]byte, 1200)}, 16)
			b.ReportAllocs()
			for i := 0; i < b.N; i += len(batch) {
				flow.Offer(batch...)
			}
		})
	}
}
