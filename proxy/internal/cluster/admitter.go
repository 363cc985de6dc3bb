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

// year is what a limit is counted in, so that the slowest still has digits.
const year = 365 * 24 * time.Hour

// An Admitter is a token bucket for each client, counted in Redis. It is safe for
// concurrent use.
type Admitter struct {
	member *Member
	name   string
	// screen spares Redis a flood. It is wider than the limit, so it decides nothing.
	screen         *admit.Limiter[shaper.Client]
	perYear, burst *agreement
	failing        atomic.Bool

	mu    sync.Mutex
	alone *admit.Limiter[shaper.Client] // for when Redis is unavailable
	part  admit.Settings                // of alone
}

// NewAdmitter returns the admitter that all instances know by a name. The caller
// must close it.
func (m *Member) NewAdmitter(name string, s admit.Settings) *Admitter {
	s.Burst = cmp.Or(s.Burst, s.Count)
	return &Admitter{
		member: m, name: name,
		screen:  admit.New[shaper.Client](admit.Settings{Count: 2 * s.Count, Per: s.Per, Burst: 2 * s.Burst}),
		perYear: m.agreeOn(name, min(float64(s.Count)*float64(year)/float64(s.Per), float64(year/time.Microsecond))),
		burst:   m.agreeOn(name+".burst", float64(s.Burst)),
	}
}

// Close takes the admitter's limit out of the cluster.
func (a *Admitter) Close() {
	a.perYear.End()
	a.burst.End()
}

// Admit refuses at once what Confirm surely would.
func (a *Admitter) Admit(client shaper.Client) (time.Duration, bool) { return a.screen.Admit(client) }

// Confirm takes a client's token, in one call to Redis. Without an answer, it keeps
// to the limit divided by the instances.
func (a *Admitter) Confirm(ctx context.Context, client shaper.Client) bool {
	m, status := a.member, a.member.Status()
	gap, burst := math.Round(float64(year/time.Microsecond)/a.perYear.value()), int(a.burst.value())
	// Its own part is always drawn on, or each hiccup would hand out a new burst.
	alone := a.admitAlone(client, gap, burst, status.Instances)
	if !status.Connected {
		return alone
	}

	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	// With the limit in the key, a changed one starts afresh.
	key := fmt.Sprintf("%s:%.0f:%d:%s", a.name, gap, burst, client)
	admitted, err := m.store.takeToken(ctx, key, gap, burst)
	failedBefore := a.failing.Swap(err != nil)
	if err == nil {
		return admitted
	}
	m.countFailure()
	if !failedBefore {
		m.log.Warn("a call to Redis failed; admission keeps to the limit divided by the instances", "limit", a.name, "error", err)
	}
	return alone
}

// admitAlone takes a token from an even part of a bucket. The gap is in microseconds.
func (a *Admitter) admitAlone(client shaper.Client, gap float64, burst, instances int) bool {
	part := admit.Settings{Count: 1, Per: time.Duration(min(gap*float64(instances)*float64(time.Microsecond), float64(100*year))), Burst: max(1, burst/instances)}
	a.mu.Lock()
	defer a.mu.Unlock()
	if part != a.part {
		a.alone, a.part = admit.New[shaper.Client](part), part
	}
	_, ok := a.alone.Admit(client)
	return ok
}
