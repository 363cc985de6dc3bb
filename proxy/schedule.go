package proxy

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/config"
)

// longestSleep bounds a wait for the wall clock, which can be set, and goes on
// while the machine is suspended and timers do not.
const longestSleep = time.Minute

// A schedule follows the conditions on time of a proxy's or a link's rules. Its
// owner must start it before use, and stop it.
type schedule struct {
	timing
	rules []config.Rule
	// changed is told which rules are due. The changing lock keeps its calls in order.
	changed  func(due []bool)
	changing sync.Mutex

	counting atomic.Bool // it knows that the clock has begun

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	due     []bool
}

// timing is what a schedule has in common with those before and after it.
type timing struct {
	zone  *time.Location
	log   *slog.Logger
	began *atomic.Pointer[time.Time] // the first traffic
}

// start puts the rules that are due in force. Unless the schedule follows another,
// it tells of those with hours.
func (s *schedule) start(follows bool) {
	s.review()
	if !follows {
		s.logChanges(time.Now(), nil, s.dueNow())
	}
}

func (s *schedule) dueNow() []bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.due
}

// review works out which rules are due, puts any change in force, and sets the
// timer for the next.
func (s *schedule) review() {
	s.changing.Lock()
	defer s.changing.Unlock()

	s.mu.Lock()
	now, before := time.Now(), s.due
	due := s.plan(now)
	same := s.stopped || before != nil && slices.Equal(due, before)
	s.due = due
	s.mu.Unlock()
	if same {
		return
	}
	s.changed(due)
	if before != nil {
		s.logChanges(now, before, due)
	}
}

// begin starts the clock of after, for and every, unless it is running.
func (s *schedule) begin() {
	if s.counting.Load() || s.counting.Swap(true) {
		return
	}
	s.began.CompareAndSwap(nil, new(time.Now()))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan(time.Now())
	if s.timer != nil {
		s.timer.Reset(0) // in case the hours have just changed too
	}
}

// plan returns which rules are due, and sets the timer for when that may change.
func (s *schedule) plan(now time.Time) []bool {
	due, wait, began := make([]bool, len(s.rules)), config.Never, s.began.Load()
	for i := range due {
		r := &s.rules[i]
		timely, stays := r.Due(max(0, now.Sub(*cmp.Or(began, &now))))
		due[i] = timely && r.Hours.Holds(now.In(s.zone))
		if began != nil {
			wait = min(wait, stays)
		}
		if r.Hours.String() != "" {
			if next := r.Hours.Next(now.In(s.zone)); !next.IsZero() {
				wait = min(wait, next.Sub(now), longestSleep)
			}
		}
	}
	switch {
	case s.stopped || wait == config.Never:
	case s.timer == nil:
		s.timer = time.AfterFunc(wait, s.review)
	default:
		s.timer.Reset(wait)
	}
	return due
}

// stop returns once no change is under way, and none will follow.
func (s *schedule) stop() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	if s.timer != nil {
		s.timer.Stop()
	}
}

// resolve returns the shaping of both directions with some rules applied in order.
func (s *schedule) resolve(up, down config.Shaping, rules []int) (_, _ config.Shaping) {
	for _, i := range rules {
		s.rules[i].Apply(config.Up, &up)
		s.rules[i].Apply(config.Down, &down)
	}
	return up, down
}

// inForce returns the shaping that holds for all callers now.
func (s *schedule) inForce(up, down config.Shaping) (_, _ config.Shaping) {
	return s.resolve(up, down, s.forAll(s.dueNow()))
}

// forAll returns the rules that are due and pick out no connections.
func (s *schedule) forAll(due []bool) (rules []int) {
	for i := range due {
		if due[i] && !s.rules[i].Selective() {
			rules = append(rules, i)
		}
	}
	return rules
}

// logChanges tells of each rule that has started or ended, and at the start of
// each that has hours.
func (s *schedule) logChanges(now time.Time, before, due []bool) {
	for i := range due {
		r := &s.rules[i]
		if before != nil && before[i] == due[i] || before == nil && r.Hours.String() == "" {
			continue
		}
		message, log := "rule does not apply", s.log.With("rule", config.Label(s.rules, i))
		if due[i] {
			message = "rule applies"
		}
		if next := r.Hours.Next(now.In(s.zone)); !next.IsZero() {
			log = log.With("zone", s.zone.String(), "next_change", next.Format("Mon 2006-01-02 15:04 MST"))
		}
		log.Info(message)
	}
}
