package shaper

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
)

// backlogged opens a stream that always has data to send.
func (s *sim) backlogged(client Client, class *Class) *writer {
	w := &writer{sim: s, chunk: 8 << 20}
	w.stream = s.OpenStream(client, class, w)
	return w.send(endless)
}

// A backlogged flow gets its rate, whatever opens, closes or changes beside it. Each
// case has one level with a limit, and no change alters the rate that the observed flow should get.
func TestABackloggedFlowGetsItsRate(t *testing.T) {
	const rate, length = 100 * KB, 20 * time.Second
	property.Check(t, func(t *rapid.T) {
		level := rapid.SampledFrom([]string{"total", "client", "connection"}).Draw(t, "level")
		draw := func() Settings {
			s := Settings{
				Burst:    rapid.SampledFrom([]Amount{{}, Bytes(700), Bytes(4000), Time(50 * ms)}).Draw(t, "burst"),
				Queue:    rapid.SampledFrom([]Amount{{}, Bytes(50_000), Time(time.Second)}).Draw(t, "queue"),
				Overflow: rapid.SampledFrom([]Overflow{Drop, DropOldest}).Draw(t, "overflow"),
			}
			*map[string]*Rate{"total": &s.Rate, "client": &s.ClientRate, "connection": &s.ConnectionRate}[level] = rate
			return s
		}
		s := newSim(draw()).runLate(rapid.Uint64().Draw(t, "seed"))
		classes := []*Class{nil, NewClass(draw()), NewClass(draw())}
		drawClass := func() *Class { return classes[rapid.IntRange(0, 2).Draw(t, "class")] }

		// Many waiting streams make each wait longer, so that a bucket accumulates more tokens.
		others := rapid.SampledFrom([]int{0, 3, 300}).Draw(t, "others")
		for i := range others {
			s.backlogged(clientNumber(1+i), nil)
		}
		var sent *sendLog
		var observed *leaf
		if rapid.Bool().Draw(t, "datagrams") {
			d := s.sender(0).flood(400, 500, length)
			sent, observed = &d.sent, &d.flow.leaf
		} else {
			w := s.backlogged(clientNumber(0), drawClass())
			sent, observed = &w.sent, &w.stream.leaf
		}

		var idle []*Stream
		events := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 6).Draw(t, "events")
		pause := rapid.SampledFrom([]time.Duration{70 * ms, 250 * ms, 3 * time.Second}).Draw(t, "pause")
		for i := 0; s.now < length; i++ {
			switch events[i%len(events)] {
			case 0:
				idle = append(idle, s.OpenStream(observed.client.id(), drawClass(), new(writer)))
			case 1:
				for _, stream := range idle {
					stream.Close()
				}
			case 2:
				observed.Assign(observed.client.id(), drawClass())
			case 3:
				observed.Assign(Client{Group: fmt.Sprint("rule ", i%2)}, drawClass())
			default:
				s.Set(draw())
			}
			s.run(min(pause, length-s.now))
		}

		due := float64(rate) * length.Seconds()
		if level == "total" {
			due /= float64(1 + others)
		}
		// The last quantum may not have been granted yet.
		least := 0.97*due - due/length.Seconds()*maxRound.Seconds() - 2*mtu
		if got := float64(sent.between(0, length)); got < least {
			t.Fatalf("the flow got %.0f bytes, want %.0f", got, due)
		}
	})
}

func TestAChangingRateIsMetExactlyAmongManyStreams(t *testing.T) {
	const fast, slow, length = 100 * KB, 20 * KB, 30 * time.Second
	s := newSim(Settings{ConnectionRate: fast})
	var all []*writer
	for i := range 500 {
		all = append(all, s.backlogged(clientNumber(i), nil))
	}
	for s.now < length {
		s.run(250 * ms)
		s.Set(Settings{ConnectionRate: slow})
		s.run(250 * ms)
		s.Set(Settings{ConnectionRate: fast})
	}
	for _, w := range []*writer{all[0], all[250], all[499]} {
		near(t, "the bytes of a stream", float64(w.sent.between(0, length)), float64(fast+slow)/2*length.Seconds(), 0.03)
	}
}

func TestALimitThatMovesBetweenLevelsLosesNothing(t *testing.T) {
	const rate, length = 100 * KB, 30 * time.Second
	s := newSim(Settings{ClientRate: rate})
	var all []*writer
	for i := range 500 {
		all = append(all, s.backlogged(clientNumber(i), nil))
	}
	for s.now < length {
		s.run(250 * ms)
		s.Set(Settings{ConnectionRate: rate})
		s.run(250 * ms)
		s.Set(Settings{ClientRate: rate})
	}
	// Each new bucket starts with its burst, which adds 6%.
	for _, w := range []*writer{all[0], all[250], all[499]} {
		near(t, "the bytes of a stream", float64(w.sent.between(0, length)), 1.04*float64(rate)*length.Seconds(), 0.04)
	}
}

// The scheduler reads the clock once each time that it takes its lock.
func TestWorkOnManyClientsReleasesTheLockBetweenBatches(t *testing.T) {
	const clients = 20 * maxVisitedPerLock
	s := newSim(Settings{Rate: 1 * KB})
	var all []*writer
	for i := range clients {
		all = append(all, s.writer(i).send(10_000))
	}
	locks, now := 0, s.sched.now
	s.sched.now = func() time.Time {
		locks++
		return now()
	}
	for name, work := range map[string]func(){
		"Busiest": func() { s.Busiest(5) },
		"Set":     func() { s.Set(Settings{}) },
	} {
		locks = 0
		if work(); locks < clients/maxVisitedPerLock {
			t.Errorf("%s took the lock %d times for %d clients", name, locks, clients)
		}
	}
	s.run(10 * ms)
	for i, w := range all {
		if w.left > 0 {
			t.Fatalf("stream %d still waits after the limit was lifted", i)
		}
	}
}

func TestAStreamOverdrawsAheadOfTheQueueUpToOneMTU(t *testing.T) {
	s := newSim(Settings{Rate: 1 * KB})
	w := s.backlogged(clientNumber(0), nil)
	s.run(ms)
	overdrawn := 0
	for w.stream.Overdraw(100) {
		overdrawn += 100
	}
	if overdrawn != mtu {
		t.Errorf("the stream overdrew %d bytes", overdrawn)
	}
	s.run(10 * time.Second)
	near(t, "all that was sent", w.sent.between(0, s.now)+overdrawn, mtu+10_000, 0.01)

	s.Set(Settings{Paused: true})
	if w.stream.Overdraw(1) {
		t.Error("the stream overdrew while paused")
	}
}
