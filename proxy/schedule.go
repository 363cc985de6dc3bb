package proxy

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/config"
)

// maxWallClockWait bounds a wait for a time of day. Timers follow the monotonic clock, so
// they miss a change of the wall clock, and the time for which the machine was suspended.
const maxWallClockWait = time.Minute

// A scheduleOwner is the part of a proxy or a link that its successive schedules share.
type scheduleOwner struct {
	log *slog.Logger
	// firstTraffic is the time from which the rule keys after, for and every count. It is
	// nil until the clock has started.
	firstTraffic atomic.Pointer[time.Time]
}

// A schedule tracks which rules of a proxy or a link are active. A rule is active while its
// time conditions hold: after, for, every and hours. A single timer waits for the next change.
//
// The owner sets onChange, calls evaluate to start the schedule, and must later call stop.
type schedule struct {
	owner *scheduleOwner
	zone  *time.Location
	base  Pair[config.Shaping] // The rules modify this shaping.
	rules []config.Rule
	// onChange is called at the start and after each change. active is indexed like rules,
	// and shaping is the result of the active rules that match every connection.
	onChange func(active []bool, shaping Pair[config.Shaping])

	clockStarted atomic.Bool // This is set by the first call of startClock.
	// active points to the result of the latest evaluation, or to a nil slice before the first
	// evaluation. The result is replaced, never modified.
	active atomic.Pointer[[]bool]

	// mu serializes the evaluations, and guards the remaining fields. [Server] gives the lock order.
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

func (o *scheduleOwner) newSchedule(up, down config.Shaping, rules []config.Rule, zone *time.Location) *schedule {
	s := &schedule{owner: o, zone: zone, base: Pair[config.Shaping]{up, down}, rules: rules}
	s.active.Store(new([]bool))
	s.timer = time.AfterFunc(config.Never, s.evaluate)
	return s
}

// inZone compares by name, because each reload loads the time zone anew.
func (s *schedule) inZone(zone *time.Location) bool { return s.zone.String() == zone.String() }

func (s *schedule) activeNow() []bool { return *s.active.Load() }

// evaluate determines the active rules, calls onChange if they have changed, and sets the
// timer for the next evaluation.
func (s *schedule) evaluate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	now := time.Now()
	active, wait := s.activeAt(now)
	s.timer.Reset(wait)
	previous := *s.active.Swap(&active)
	if previous != nil && slices.Equal(active, previous) {
		return
	}
	s.onChange(active, s.resolve(s.generalRules(active)))
	for i := range previous {
		if previous[i] != active[i] {
			s.logRule(i, active[i], now)
		}
	}
}

// startClock starts the clock for after, for and every, unless that clock is running.
func (s *schedule) startClock() {
	if s.clockStarted.Load() || s.clockStarted.Swap(true) {
		return
	}
	s.owner.firstTraffic.CompareAndSwap(nil, new(time.Now()))
	go s.evaluate() // The caller may hold mu, or locks that onChange needs.
}

// activeAt returns which rules are active at a time, and how long it is until that may change.
func (s *schedule) activeAt(now time.Time) (active []bool, wait time.Duration) {
	active, wait = make([]bool, len(s.rules)), config.Never
	local := now.In(s.zone)
	var elapsed time.Duration
	firstTraffic := s.owner.firstTraffic.Load()
	if firstTraffic != nil {
		elapsed = max(0, now.Sub(*firstTraffic))
	}
	for i := range s.rules {
		r := &s.rules[i]
		due, unchangedFor := r.Due(elapsed)
		active[i] = due && r.Hours.Holds(local)
		if firstTraffic != nil {
			wait = min(wait, unchangedFor)
		}
		if r.Hours.String() == "" {
			continue
		}
		if next := r.Hours.Next(local); !next.IsZero() {
			wait = min(wait, next.Sub(now), maxWallClockWait)
		}
	}
	return active, wait
}

// stop waits for any running call of onChange, and prevents further calls.
func (s *schedule) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.timer.Stop()
}

// resolve returns the base shaping, modified by the rules with the given indexes in order.
func (s *schedule) resolve(rules []int) Pair[config.Shaping] {
	shaping := s.base
	for _, i := range rules {
		s.rules[i].Apply(config.Up, &shaping.Up)
		s.rules[i].Apply(config.Down, &shaping.Down)
	}
	return shaping
}

// generalRules returns the indexes of the active rules that match every connection.
func (s *schedule) generalRules(active []bool) (rules []int) {
	for i := range active {
		if active[i] && !s.rules[i].Selective() {
			rules = append(rules, i)
		}
	}
	return rules
}

// inForce returns the shaping that results from the general rules that are active now.
func (s *schedule) inForce() Pair[config.Shaping] { return s.resolve(s.generalRules(s.activeNow())) }
