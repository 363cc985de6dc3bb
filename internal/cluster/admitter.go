package cluster

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/admit"
)

// An Admitter is a token bucket for each client, counted in Redis. It is safe for
// concurrent use.
type Admitter struct {
	member   *Member
	name     string
	settings admit.Settings
	// screen spares Redis a flood. It is wider than the limit, so it decides nothing.
	screen *admit.Limiter[shaper.Client]
	limit  sharedLimit

	mu    sync.Mutex
	alone *admit.Limiter[shaper.Client] // for when Redis does not answer
	ways  int                           // that its limit is divided
}

// NewAdmitter returns the admitter that all instances know by a name. The caller
// must close it.
func (m *Member) NewAdmitter(name string, s admit.Settings) *Admitter {
	s.Burst = cmp.Or(s.Burst, s.Count)
	a := &Admitter{member: m, name: name, settings: s, screen: admit.New[shaper.Client](admit.Settings{Count: 2 * s.Count, Per: s.Per, Burst: 2 * s.Burst})}
	// In an hour, so that the slowest limit still has digits.
	a.limit.own = shaper.Rate(float64(s.Count) / s.Per.Hours())
	a.limit.tenancy = tenancy{bucket: &a.limit, name: name, key: name, whole: true}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joined = append(m.joined, &a.limit.tenancy)
	return a
}

// A sharedLimit is a bucket that needs nothing. It is leased just to learn the
// lowest limit of all instances.
type sharedLimit struct {
	tenancy tenancy // the member's

	mu          sync.Mutex
	own, lowest shaper.Rate
}

func (l *sharedLimit) Use() shaper.Use {
	l.mu.Lock()
	defer l.mu.Unlock()
	return shaper.Use{Limit: l.own, Rate: l.own}
}

func (l *sharedLimit) Set(_, _ shaper.Rate, _ bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lowest = l.tenancy.granted.lowest
}

func (l *sharedLimit) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.own = 0
}

// part returns the lowest limit over this instance's.
func (l *sharedLimit) part() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lowest == 0 || l.lowest >= l.own {
		return 1
	}
	return float64(l.lowest / l.own)
}

// Close takes the admitter's limit out of the cluster.
func (a *Admitter) Close() { a.limit.End() }

// Admit refuses at once what Confirm surely would.
func (a *Admitter) Admit(client shaper.Client) (time.Duration, bool) { return a.screen.Admit(client) }

// Confirm takes a client's token, in one call to Redis. Without an answer, it keeps
// to the limit divided by the instances.
func (a *Admitter) Confirm(ctx context.Context, client shaper.Client) bool {
	m, s, part := a.member, a.settings, a.limit.part()
	status := m.Status()
	if status.Connected {
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		gap, burst := math.Ceil(float64(s.Per)/float64(time.Microsecond)/float64(s.Count)/part), max(1, math.Round(float64(s.Burst)*part))
		admitted, err := admitScript.Run(ctx, m.admits, []string{m.prefix + a.name + ":" + client.String()}, gap, burst).Bool()
		if err == nil {
			return admitted
		}
		m.countFailure()
	}

	ways := int(math.Ceil(float64(status.Instances)/part - 1e-6))
	a.mu.Lock()
	defer a.mu.Unlock()
	if ways != a.ways {
		const longest = 100 * 365 * 24 * time.Hour
		s.Per, s.Burst = time.Duration(min(float64(s.Per)*float64(ways), float64(longest))), max(1, s.Burst/ways)
		a.alone, a.ways = admit.New[shaper.Client](s), ways
	}
	_, ok := a.alone.Admit(client)
	return ok
}
