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
	"sync/atomic"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
)

// A Status describes an instance's view of its cluster.
type Status struct {
	Name  string          `json:"name"`
	Redis config.RedisURL `json:"redis"`
	// Connected is true while Redis answers. Otherwise each limit is divided by Instances.
	Connected bool `json:"connected"`
	// Error says why Redis is unavailable.
	Error     string `json:"error,omitempty"`
	Instances int    `json:"instances"`
	// Buckets is the number of shared buckets that are in use.
	Buckets int `json:"buckets"`
	// Failures is the number of calls to Redis that have failed.
	Failures int64 `json:"failures"`
	// Lower has the names of the limits that another instance has set lower. The lowest
	// value applies to all instances.
	Lower []string `json:"lower,omitempty"`
}

// A Member connects one instance to a cluster. It is safe for concurrent use.
type Member struct {
	// Pool holds the buckets whose rates the member sets.
	Pool  *shaper.Pool
	log   *slog.Logger
	store *store

	stop       context.CancelFunc
	goroutines sync.WaitGroup

	status   atomic.Pointer[Status] // Each round replaces the status.
	failures atomic.Int64

	// mu guards newSettings. No other lock is taken while mu is held.
	mu          sync.Mutex
	newSettings []*lease // The next round moves these leases of shared settings to leases.

	// Only the goroutine of run uses the remaining fields.
	leases    map[bucket]*lease
	releases  []request // The next batch sends these.
	instances int
	// lastAnswered is when the latest batch that Redis answered was sent.
	lastAnswered time.Time
	// trusted is true while grants are applied: Redis has answered recently, and has been
	// running for long enough to know all instances.
	trusted bool
	// unavailable is true once Redis has not answered for fallbackAfter.
	unavailable bool
	lastErr     error
	// lowerSeen says, by name, when another instance last reported a lower limit.
	lowerSeen map[string]time.Time
}

// Join returns a member without waiting for Redis. Each limit is split evenly among the
// instances until Redis answers. The caller must close the member.
func Join(c config.Cluster, scheduler *shaper.Scheduler, log *slog.Logger) (*Member, error) {
	name, instanceID := cmp.Or(c.Name, config.DefaultCluster), rand.Text()[:12]
	store, err := newStore(string(c.Redis), name, instanceID)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &Member{
		log: log.With("cluster", name), store: store, stop: stop, instances: c.Instances,
		leases: make(map[bucket]*lease), lowerSeen: make(map[string]time.Time),
	}
	m.status.Store(&Status{Name: name, Redis: c.Redis, Instances: c.Instances})
	m.Pool = scheduler.NewPool(m.split())
	m.goroutines.Go(func() { m.run(ctx) })
	m.goroutines.Go(func() { store.locator.watch(ctx) })
	return m, nil
}

// Close releases the member's leases. It waits for Redis for a second or two at most.
func (m *Member) Close() {
	m.stop()
	m.goroutines.Wait()
}

// Status returns the status as of the latest round.
func (m *Member) Status() Status {
	status := *m.status.Load()
	status.Failures = m.failures.Load()
	return status
}

// outageCause returns why Redis is unavailable. If no call has failed yet, a call is overdue.
func (m *Member) outageCause() error { return cmp.Or(m.lastErr, context.DeadlineExceeded) }

// noteLowerLimit records that another instance has set l's limit to a fraction of this
// instance's value, and logs the first such report.
func (m *Member) noteLowerLimit(l *lease, fraction shaper.Rate, now time.Time) {
	name := l.name
	if l.perClient {
		name += ":client_rate"
	}
	if m.lowerSeen[name].IsZero() {
		m.log.Warn("another instance has a lower limit, which holds", "limit", name, "percent_of_own", fmt.Sprintf("%.3g", fraction*100))
	}
	m.lowerSeen[name] = now
}

// publishStatus updates what [Member.Status] returns.
func (m *Member) publishStatus(now time.Time) {
	for name, seen := range m.lowerSeen {
		if now.Sub(seen) > forgetAfter {
			delete(m.lowerSeen, name)
			m.log.Info("no instance reports a lower limit any more", "limit", name)
		}
	}
	previous := m.status.Load()
	status := &Status{
		Name: previous.Name, Redis: previous.Redis,
		Connected: !m.unavailable && !m.lastAnswered.IsZero(),
		Instances: m.instances,
		Lower:     slices.Sorted(maps.Keys(m.lowerSeen)),
	}
	if m.unavailable {
		status.Error = m.outageCause().Error()
	}
	for b := range m.leases {
		if _, isSetting := b.(*sharedSetting); !isSetting {
			status.Buckets++
		}
	}
	m.status.Store(status)
}
