package shaper

import (
	"testing"
	"time"
)

func newPooled(settings Settings) (*sim, *Pool) {
	s := newSim(Settings{})
	settings.Pooled = Pooled{s.sched.NewPool(Split{Processes: 4, InitialFraction: 0.05}), "a"}
	s.Set(settings)
	return s, settings.Pooled.Pool
}

func TestAPooledLimitRunsAtItsPartAndFollowsItsLease(t *testing.T) {
	s, pool := newPooled(Settings{Rate: 8 * Mbit, Burst: Bytes(100_000)})
	w, lease := s.writer(0).send(endless), pool.Changed()[0]
	s.run(2 * time.Second)
	near(t, "the burst", w.sent.between(0, 1), 25_000, 0.001)
	near(t, "unleased", w.sent.rate(ms), 2*Mbit, 0.001)
	if u := lease.Use(); !lease.Aggregate || u.Limit != 8*Mbit || u.Backlog < time.Second || u.Bytes < int64(w.sent.between(0, s.now)) {
		t.Errorf("the lease's use is %+v", u)
	}

	lease.Set(6*Mbit, 8*Mbit, false)
	s.run(2 * time.Second)
	near(t, "leased", w.sent.rate(2100*ms), 6*Mbit, 0.001)
	for limit, want := range map[Rate]Rate{4 * Mbit: 3 * Mbit, 80 * Mbit: 6 * Mbit} {
		s.Set(Settings{Rate: limit, Pooled: s.Settings().Pooled})
		near(t, "under another limit", s.Usage().Share, want, 0)
	}
	s.Set(Settings{Rate: 8 * Mbit})
	if lease.Use() != (Use{}) || s.Usage().Share != 0 {
		t.Error("the lease outlives the pooling")
	}
}

func TestANewClientStartsOnTheReserveAndReportsStarvation(t *testing.T) {
	s, pool := newPooled(Settings{ClientRate: 8 * Mbit})
	w := s.writer(1)
	w.send(1000)
	if len(w.sent) != 1 || len(pool.Starved()) != 0 {
		t.Fatal("the client's first bytes waited")
	}
	lease := pool.Changed()[0]
	w.send(endless)
	s.run(2 * time.Second)
	near(t, "the reserve", w.sent.rate(100*ms), 400*Kbit, 0.001)
	if changed := pool.Changed(); len(pool.Starved()) != 1 || len(changed) != 1 || lease.Client != clientNumber(1) || !lease.Use().Starved {
		t.Errorf("the changed leases are %v", changed)
	}

	lease.Set(8*Mbit, 8*Mbit, false)
	lease.End()
	s.run(2 * time.Second)
	near(t, "after the lease", w.sent.rate(2100*ms), 400*Kbit, 0.001)
	if changed := pool.Changed(); len(changed) == 0 || changed[0] == lease {
		t.Error("the client's traffic began no new lease")
	}
}

func TestAPooledBucketMakesUpForLittleLateness(t *testing.T) {
	s, _ := newPooled(Settings{Rate: 4 * MB})
	w := s.writer(0).send(endless)
	s.run(time.Second)
	s.late = func() time.Duration { return 200 * ms }
	s.run(10 * ms)
	s.late = func() time.Duration { return 0 }
	s.run(2 * time.Second)
	if got := w.sent.between(1200*ms, 2200*ms); got > 1_030_000 {
		t.Errorf("%d bytes in the second after a late timer", got)
	}
}

func TestDropsShowAsBacklogWithoutAQueue(t *testing.T) {
	s, pool := newPooled(Settings{Rate: 8 * Mbit, Burst: Bytes(30_000), Queue: Bytes(0)})
	lease := pool.Changed()[0]
	s.sender(0).flood(1000, 1000, time.Second)
	s.run(900 * ms)
	if u := lease.Use(); u.Backlog < 800*ms {
		t.Errorf("while datagrams are dropped, the use is %+v", u)
	}
	s.run(200 * ms)
	if u := lease.Use(); u.Backlog != 0 {
		t.Errorf("after the flood, the use is %+v", u)
	}
}
