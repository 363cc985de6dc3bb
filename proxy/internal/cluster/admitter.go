package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/admit"
)

// The instances compare admission limits as connections per year, so that even the lowest
// limit keeps enough significant digits.
const (
	year          = 365 * 24 * time.Hour
	microsPerYear = float64(year / time.Microsecond)
)

// An Admitter limits the rate of new connections, with a token bucket in Redis for each
// client. It is safe for concurrent use.
type Admitter struct {
	member *Member
	name   string
	// perProxy is true if all clients share one bucket.
	perProxy bool
	// prefilter keeps a flood away from Redis. It allows twice the limit, so it refuses
	// only connections that Redis would refuse too.
	prefilter      *admit.Limiter[shaper.Client]
	perYear, burst *sharedSetting
	failing        atomic.Bool // This is true if the last call to Redis failed.

	mu sync.Mutex // mu guards the next two fields.
	// fallback enforces an even split of the limit. It decides when Redis does not answer.
	fallback         *admit.Limiter[shaper.Client]
	fallbackSettings admit.Settings
}

// NewAdmitter returns an admitter that shares its buckets with the admitters of the same
// name in the other instances. If perProxy is set, all clients share one bucket. The caller
// must close the admitter.
func (m *Member) NewAdmitter(name string, s admit.Settings, perProxy bool) *Admitter {
	s.Burst = cmp.Or(s.Burst, s.Count)
	perYear := float64(s.Count) * float64(year) / float64(s.Per)
	return &Admitter{
		member: m, name: name, perProxy: perProxy,
		prefilter: admit.New[shaper.Client](admit.Settings{Count: 2 * s.Count, Per: s.Per, Burst: 2 * s.Burst}),
		perYear:   m.shareSetting(name, min(perYear, microsPerYear)), // Redis counts in microseconds.
		burst:     m.shareSetting(name+".burst", float64(s.Burst)),
	}
}

// Close withdraws the admitter's limit from the cluster.
func (a *Admitter) Close() {
	a.perYear.End()
	a.burst.End()
}

// Admit applies only the local prefilter. A connection that passes still needs [Admitter.Confirm].
func (a *Admitter) Admit(client shaper.Client) (time.Duration, bool) {
	return a.prefilter.Admit(a.limitKey(client))
}

func (a *Admitter) limitKey(client shaper.Client) shaper.Client {
	if a.perProxy {
		return shaper.Client{}
	}
	return client
}

// Confirm takes a token from the client's bucket, in one call to Redis, and reports whether
// there was one. If Redis does not answer, an even split of the limit applies.
func (a *Admitter) Confirm(ctx context.Context, client shaper.Client) bool {
	client = a.limitKey(client)
	status := a.member.Status()
	intervalMicros := math.Round(microsPerYear / float64(a.perYear.value()))
	burst := int(a.burst.value())
	// The fallback is charged even while Redis answers. Otherwise each short outage would
	// start with a full bucket, and allow an extra burst.
	admittedLocally := a.admitLocally(client, intervalMicros, burst, status.Instances)
	if !status.Connected {
		return admittedLocally
	}

	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	// The key contains the limit, so that a changed limit starts with a new bucket.
	key := fmt.Sprintf("%s:%.0f:%d:%s", a.name, intervalMicros, burst, client)
	admitted, err := a.member.store.takeToken(ctx, key, intervalMicros, burst)
	wasFailing := a.failing.Swap(err != nil)
	if err == nil {
		return admitted
	}
	a.member.failures.Add(1)
	if !wasFailing {
		a.member.log.Warn("a call to Redis failed; the admission limit is divided by the number of instances", "limit", a.name, "error", err)
	}
	return admittedLocally
}

// admitLocally takes a token from the fallback. intervalMicros, the time between two tokens,
// and burst describe the limit of the whole cluster.
func (a *Admitter) admitLocally(client shaper.Client, intervalMicros float64, burst, instances int) bool {
	interval := intervalMicros * float64(instances) * float64(time.Microsecond)
	interval = min(interval, float64(100*year)) // A Duration overflows at 292 years.
	settings := admit.Settings{Count: 1, Per: time.Duration(interval), Burst: max(1, burst/instances)}
	a.mu.Lock()
	defer a.mu.Unlock()
	if settings != a.fallbackSettings {
		a.fallback, a.fallbackSettings = admit.New[shaper.Client](settings), settings
	}
	_, ok := a.fallback.Admit(client)
	return ok
}
