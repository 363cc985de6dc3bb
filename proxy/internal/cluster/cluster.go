// Package cluster holds limits across instances of weir, through Redis. In each round
// an instance reports what its buckets need, and is leased a fair share of each limit.
// No data waits for that.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/shaper"
)

const (
	round       = 125 * time.Millisecond
	answerTime  = 500 * time.Millisecond // a slower Redis counts as down
	connectTime = 2 * time.Second

	// Without an answer, an instance first comes down to an even part, and only once
	// all have done so goes up to it. Redis gives its shares away after that.
	cautiousAfter = time.Second
	aloneAfter    = cautiousAfter + 2*round
	leaseTime     = aloneAfter + 2*round

	// warmUp is how long a Redis that has lost its keys needs to hear from all again.
	warmUp = 750 * time.Millisecond
	// maxBatch takes Redis about a round.
	maxBatch = 5000
)

// Settings say which cluster to join.
type Settings struct {
	URL, Name string
	Instances int // until Redis says
}

// A Status is how an instance stands.
type Status struct {
	// Connected says that Redis answers. If not, each limit is divided by Instances.
	Connected bool
	Error     string
	Instances int
	Leases    int
	Failures  int64 // of calls
	// Lower are the limits that another instance has set lower, by name.
	Lower []string
}

// A Member is an instance's part in a cluster. It is safe for concurrent use.
type Member struct {
	Pool  *shaper.Pool
	log   *slog.Logger
	store *store

	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	status Status
	joined []*tenancy // of admitters, until the next round

	// The goroutine's own.
	tenancies map[bucket]*tenancy
	farewells []ask
	instances int
	answered  time.Time // when the last batch that was answered was sent
	warm      bool      // its answer could be trusted
	lost      bool
	cause     error
	lower     map[string]time.Time // when that was last seen
}

// Join returns at once, with each limit divided by the instances until Redis answers.
// The caller must close the member.
func Join(s Settings, scheduler *shaper.Scheduler, log *slog.Logger) (*Member, error) {
	store, err := newStore(s.URL, s.Name, rand.Text()[:12])
	if err != nil {
		return nil, err
	}
	m := &Member{
		log: log.With("cluster", s.Name), store: store, status: Status{Instances: s.Instances},
		tenancies: make(map[bucket]*tenancy), instances: s.Instances, lower: make(map[string]time.Time),
	}
	m.Pool = scheduler.NewPool(m.split())
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	m.running.Go(func() { m.run(ctx) })
	m.running.Go(func() { store.locator.watch(ctx) })
	return m, nil
}

// Close gives the shares back. It waits for Redis for a second or two at most.
func (m *Member) Close() {
	m.stop()
	m.running.Wait()
}

// Status returns how the instance stands.
func (m *Member) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

// A batch is the asks that are on their way, with whose they are.
type batch struct {
	asks []ask
	of   []*tenancy // of the last ones; those before them are farewells
}

func (m *Member) run(ctx context.Context) {
	ticker, replies := time.NewTicker(round), make(chan reply)
	defer ticker.Stop()
	var flying *batch
	// Between the rounds, the urgent ask at once, and those who await a share soon.
	var urgent, awaiting []*tenancy
	var soon <-chan time.Time
	for roundDue := true; ; {
		if flying == nil && (roundDue || urgent != nil && m.warm) {
			if roundDue {
				urgent, awaiting = slices.Collect(maps.Values(m.tenancies)), nil
			}
			flying, roundDue, urgent = m.gather(urgent), false, nil
			go func(asks []ask) { replies <- m.store.exchange(ctx, asks, true) }(flying.asks)
		}
		select {
		case now := <-ticker.C:
			m.readNews(now)
			m.sweep(now)
			roundDue = true
		case <-m.Pool.Starved():
			urgent = append(urgent, m.readNews(time.Now())...)
		case <-soon:
			urgent, awaiting = append(urgent, awaiting...), nil
		case r := <-replies:
			for _, t := range m.settle(flying, r) {
				if t.givesWay() {
					urgent = append(urgent, t)
				} else if t.awaits() {
					awaiting = append(awaiting, t)
				}
			}
			flying = nil
			if awaiting != nil {
				soon = time.After(round / 3)
			}
		case <-ctx.Done():
			if flying != nil {
				<-replies
			}
			m.leave()
			return
		}
	}
}

// readNews takes on new buckets, and returns those that have starved.
func (m *Member) readNews(now time.Time) (starved []*tenancy) {
	m.mu.Lock()
	for _, t := range m.joined {
		m.tenancies[t.bucket] = t
	}
	m.joined = nil
	m.mu.Unlock()

	for _, l := range m.Pool.Changed() {
		t, use := m.tenancies[l], l.Use()
		if t == nil {
			t = &tenancy{bucket: l, name: l.Name, key: l.Name, whole: l.Whole, demand: demand{measured: now.Add(-round / 2), usedAt: now}}
			m.tenancies[l] = t
			if l.Whole {
				t.held = use.Rate
			} else {
				t.key += ":" + l.Client.String()
			}
		}
		t.limit, t.rate = use.Limit, use.Rate
		if use.Starved {
			t.starve(now)
			starved = append(starved, t)
		}
	}
	return starved
}

// sweep measures each bucket, and sees to those whose lease has run out.
func (m *Member) sweep(now time.Time) {
	silence := now.Sub(m.answered)
	m.warm = m.warm && silence < cautiousAfter
	if !m.lost && silence >= aloneAfter && (m.cause != nil || !m.answered.IsZero()) {
		m.lost = true
		m.log.Warn("Redis is unavailable; each limit is divided by the instances", "instances", m.instances, "error", cmp.Or(m.cause, context.DeadlineExceeded))
	}
	m.Pool.SetSplit(m.split())
	for b, t := range m.tenancies {
		use := t.Use()
		t.limit, t.rate = use.Limit, use.Rate
		t.measure(now, use)
		if use.Starved {
			t.starve(now)
		}
		switch {
		case t.over(now):
			t.End()
			delete(m.tenancies, b)
			if m.warm && t.held > t.granted.lowest*slight && !t.renewed.IsZero() {
				m.farewells = append(m.farewells, ask{key: t.key})
			}
		case !m.warm:
			t.keepEven(m.instances, silence < aloneAfter)
		case !t.renewed.IsZero() && now.Sub(t.renewed) > aloneAfter: // there were more than the batches could take
			t.keepEven(m.instances, true)
		}
	}
	m.publish(now)
}

func (m *Member) split() shaper.Split {
	split := shaper.Split{Ways: m.instances, Reserve: 1 / float64(m.instances)}
	if m.warm {
		split.Reserve *= reserve
	}
	return split
}

// gather returns the asks that are due, longest due first.
func (m *Member) gather(candidates []*tenancy) *batch {
	type turn struct {
		*tenancy
		at time.Time
	}
	var turns []turn
	// Farewells go first, or one could end the lease of a bucket that has come back.
	now, b := time.Now(), &batch{asks: m.farewells[:min(len(m.farewells), maxBatch/5)]}
	m.farewells = nil
	for _, t := range candidates {
		// Half a round early is nearer than half a round late.
		if at, asks := t.due(now, m.instances); asks && t.limit > 0 && at.Before(now.Add(round/2)) {
			turns = append(turns, turn{t, at})
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return a.at.Compare(b.at) })
	for _, t := range turns[:min(len(turns), maxBatch)] {
		b.asks, b.of = append(b.asks, t.ask(now, m.instances)), append(b.of, t.tenancy)
	}
	return b
}

// settle takes in a reply, and returns those whose grants it has put in force.
func (m *Member) settle(b *batch, r reply) []*tenancy {
	m.cause = r.err
	if r.err != nil {
		m.countFailure()
		return nil
	}
	if m.lost || m.answered.IsZero() {
		m.log.Info("Redis answers; limits are shared by demand")
	}
	m.answered, m.warm, m.lost = r.sent, r.age >= warmUp, false
	if m.warm && r.instances != m.instances {
		m.instances = max(1, r.instances)
		m.log.Info("the number of instances has changed", "instances", m.instances)
	}
	m.Pool.SetSplit(m.split())
	for i, t := range b.of {
		i += len(b.asks) - len(b.of)
		a, g := b.asks[i], r.grants[i]
		t.asked, t.renewed = a, r.sent
		if m.warm {
			t.take(a, g, m.instances)
		} else {
			t.keepEven(m.instances, true)
		}
		if g.lowest < a.limit*0.999 {
			m.noteLower(t, g.lowest/a.limit, r.sent)
		}
	}
	if !m.warm {
		return nil
	}
	return b.of
}

func (m *Member) countFailure() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.Failures++
}

func (m *Member) noteLower(t *tenancy, part shaper.Rate, now time.Time) {
	name := t.name
	if !t.whole {
		name += ":client_rate"
	}
	if m.lower[name].IsZero() {
		m.log.Warn("another instance has a lower limit, which holds", "limit", name, "percent_of_own", fmt.Sprintf("%.3g", part*100))
	}
	m.lower[name] = now
}

func (m *Member) publish(now time.Time) {
	for name, seen := range m.lower {
		if now.Sub(seen) > forgetAfter {
			delete(m.lower, name)
			m.log.Info("no instance reports a lower limit any more", "limit", name)
		}
	}
	leases := 0
	for _, t := range m.tenancies {
		if !t.agreement {
			leases++
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status = Status{
		Connected: !m.lost && !m.answered.IsZero(), Instances: m.instances, Leases: leases,
		Failures: m.status.Failures, Lower: slices.Sorted(maps.Keys(m.lower)),
	}
	if m.lost {
		m.status.Error = cmp.Or(m.cause, context.DeadlineExceeded).Error()
	}
}

// leave gives back what one batch can. The rest runs out by itself.
func (m *Member) leave() {
	defer m.store.close()
	var farewells []ask
	for _, t := range m.tenancies {
		t.keepEven(m.instances, true)
		if !t.renewed.IsZero() && (t.whole || len(farewells) < maxBatch/5) {
			farewells = append(farewells, ask{key: t.key})
		}
	}
	if m.warm {
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		m.store.exchange(ctx, farewells, false)
	}
}
