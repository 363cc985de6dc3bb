package shaper

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
)

func drawSettings(t *rapid.T) Settings {
	rate := rapid.SampledFrom([]Rate{0, 20 * KB, 100 * KB, 333 * KB, 10 * MB})
	packets := rapid.SampledFrom([]PacketRate{0, 0, 50, 2000})
	return Settings{
		Rate: rate.Draw(t, "rate"), ClientRate: rate.Draw(t, "client"), ConnectionRate: rate.Draw(t, "connection"),
		PacketRate: packets.Draw(t, "packets"), ClientPacketRate: packets.Draw(t, "client packets"),
		Burst:    rapid.SampledFrom([]Amount{{}, Bytes(0), Bytes(700), Bytes(40_000), Time(50 * ms)}).Draw(t, "burst"),
		Queue:    rapid.SampledFrom([]Amount{{}, Bytes(0), Bytes(5000), Time(time.Second), Packets(7)}).Draw(t, "queue"),
		Overflow: rapid.SampledFrom([]Overflow{Drop, DropOldest}).Draw(t, "overflow"),
		Sharing:  rapid.SampledFrom([]Sharing{Fair, FIFO}).Draw(t, "sharing"),
	}
}

// A workload is two clients, each with two streams and two flows.
type workload struct {
	*sim
	total   sendLog
	clients [2]sendLog
	writers []*writer
	senders []*sender
}

const largestDrawn = 9000

func drawWorkload(t *rapid.T, settings Settings) *workload {
	c := &workload{sim: newSim(settings).runLate(rapid.Uint64().Draw(t, "seed"))}
	for i := range 4 {
		c.writers = append(c.writers, c.writer(i%2, &c.total, &c.clients[i%2]))
		c.senders = append(c.senders, c.sender(i%2, &c.total, &c.clients[i%2]))
	}
	return c
}

// step sends something, and lets a little time pass.
func (c *workload) step(t *rapid.T) {
	if i := rapid.IntRange(0, 7).Draw(t, "who"); i < 4 {
		c.writers[i].send(rapid.SampledFrom([]int{1, 300, 1500, 4000, 60_000}).Draw(t, "bytes"))
	} else {
		c.senders[i-4].offer(rapid.IntRange(1, 20).Draw(t, "count"), rapid.SampledFrom([]int{4, 200, 1400, largestDrawn}).Draw(t, "size"))
	}
	c.run(rapid.SampledFrom([]time.Duration{0, 100 * time.Microsecond, 3 * ms, 30 * ms, 300 * ms}).Draw(t, "pause"))
}

// finish runs until all data is sent, and fails if anything is left waiting.
func (c *workload) finish(t *rapid.T) {
	c.run(10 * time.Minute)
	for _, w := range c.writers {
		if w.left > 0 && w.err == nil {
			t.Fatalf("a stream is left with %d bytes", w.left)
		}
	}
	if stats := c.Stats(); stats.Queued > 0 || stats.QueuedBytes > 0 || c.memory.Used() > 0 || c.sched.claims != 0 || c.sched.claimingShapers != 0 {
		t.Fatalf("when idle there are %+v, %d bytes of memory and %d claims", stats, c.memory.Used(), c.sched.claims)
	}
}

func TestThePromise(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		settings := drawSettings(t)
		c := drawWorkload(t, settings)
		var idle []time.Duration // the times at which all buckets are idle
		for range 2 {
			idle = append(idle, c.now)
			for range rapid.IntRange(1, 30).Draw(t, "steps") {
				c.step(t)
			}
			c.finish(t)
		}

		levels := settings.Levels()
		checkPromise(t, levels.Total, c.total, idle)
		for i := range 4 {
			checkPromise(t, levels.Client, c.clients[i%2], idle)
			checkPromise(t, levels.Connection, c.writers[i].sent, idle)
			checkPromise(t, levels.Connection, c.senders[i].sent, idle)
		}
	})
}

func checkPromise(t *rapid.T, limit Limit, passed sendLog, idle []time.Duration) {
	if limit.Rate == 0 {
		return
	}
	rate, overdraft := float64(limit.Rate), mtu
	for _, p := range passed {
		if p.bytes == largestDrawn {
			overdraft = largestDrawn
		}
	}
	// sinceIdle is how many bytes have passed in excess of the rate since the last idle
	// moment. sinceAny is the greatest such excess since any moment.
	var sinceIdle, sinceAny float64
	var last time.Duration
	for _, p := range passed {
		if len(idle) > 0 && p.at >= idle[0] {
			sinceIdle, sinceAny, last, idle = 0, 0, idle[0], idle[1:]
		}
		earned := rate * (p.at - last).Seconds()
		sinceIdle, sinceAny, last = sinceIdle-earned+float64(p.bytes), max(0, sinceAny-earned)+float64(p.bytes), p.at
		if allowed := float64(limit.Burst + overdraft + 1); sinceIdle > allowed {
			t.Fatalf("at %v, %.0f bytes ahead since idleness; %+v allows %.0f", p.at, sinceIdle, limit, allowed)
		} else if allowed += rate * (maxLateness + 3*minRound).Seconds(); sinceAny > allowed {
			t.Fatalf("at %v, %.0f bytes ahead; %+v allows %.0f", p.at, sinceAny, limit, allowed)
		}
	}
}

func TestOrderAndCountersHoldThroughChangesAndClosing(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		c := drawWorkload(t, drawSettings(t))
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			switch i := rapid.IntRange(0, 39).Draw(t, "event"); {
			case i < 30:
				c.step(t)
			case i < 38:
				settings := drawSettings(t)
				if i == 37 {
					settings.Overflow = Reset
				}
				c.Set(settings)
			case i == 38:
				c.senders[rapid.IntRange(0, 3).Draw(t, "flow")].flow.Close()
			default:
				w := c.writers[rapid.IntRange(0, 3).Draw(t, "stream")]
				w.stream.Close()
				w.Wake()
			}
			if s := c.Stats(); s.Offered != s.Passed+s.Queued+s.Overflowed+s.OutOfMemory+s.Abandoned {
				t.Fatalf("the counters do not add up: %+v", s)
			}
		}
		c.finish(t)

		var offered, received int64
		for _, d := range c.senders {
			if !slices.IsSorted(d.received) || len(slices.Compact(slices.Clone(d.received))) != len(d.received) {
				t.Fatalf("received %v", d.received)
			}
			offered, received = offered+int64(len(d.offered)), received+int64(len(d.received))
		}
		if s := c.Stats(); s.Offered != offered || s.Passed != received {
			t.Fatalf("%d were offered and %d received, but the counters say %+v", offered, received, s)
		}
	})
}
