package proxy

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper/fault"
)

// longestSleep bounds a wait for the wall clock, which can be set, and goes on
// while the machine is suspended and timers do not.
const longestSleep = time.Minute

// review works out which rules are due, puts any change in force, and sets the
// timer for the next.
func (p *policy) review() {
	p.changing.Lock()
	defer p.changing.Unlock()

	p.mu.Lock()
	now, before := time.Now(), p.due
	due := p.plan(now)
	if p.stopped || before != nil && slices.Equal(due, before) {
		p.mu.Unlock()
		return
	}
	p.due, p.everyone = due, nil
	var whole []int
	for i := range due {
		if r := &p.config.Rules[i]; due[i] && len(r.From) == 0 {
			if p.everyone = append(p.everyone, i); !r.Selective() {
				whole = append(whole, i)
			}
		}
	}
	up, down := p.resolve(whole)
	if p.refusing = max(up.State, down.State) == fault.Refuse; p.refusing {
		p.begin() // no traffic can come to start the clock
	}
	p.mu.Unlock()

	p.changed(up.Limits(p.config.Sharing), down.Limits(p.config.Sharing))
	p.logChanges(now, before, due)
}

// begin starts the clock of after, for and every, unless it is running.
func (p *policy) begin() {
	if p.began.IsZero() {
		p.began = time.Now()
		p.plan(p.began)
		if p.timer != nil {
			p.timer.Reset(0) // in case the hours have just changed too
		}
	}
}

// plan returns which rules are due, and sets the timer for when that may change.
func (p *policy) plan(now time.Time) []bool {
	due, wait := make([]bool, len(p.config.Rules)), config.Never
	for i := range due {
		r := &p.config.Rules[i]
		timely, stays := r.Due(now.Sub(cmp.Or(p.began, now)))
		if due[i] = timely && r.Hours.Holds(now.In(p.zone)); !p.began.IsZero() {
			wait = min(wait, stays)
		}
		if r.Hours.String() != "" {
			if next := r.Hours.Next(now.In(p.zone)); !next.IsZero() {
				wait = min(wait, next.Sub(now), longestSleep)
			}
		}
	}
	switch {
	case p.stopped || wait == config.Never:
	case p.timer == nil:
		p.timer = time.AfterFunc(wait, p.review)
	default:
		p.timer.Reset(wait)
	}
	return due
}

func (p *policy) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped = true; p.timer != nil {
		p.timer.Stop()
	}
}

// logChanges tells of each rule that has started or ended, and at the start of
// each that has hours.
func (p *policy) logChanges(now time.Time, before, due []bool) {
	for i := range due {
		r := &p.config.Rules[i]
		if before != nil && before[i] == due[i] || before == nil && r.Hours.String() == "" {
			continue
		}
		message, log := "rule does not apply", p.log.With("rule", cmp.Or(r.Name, strconv.Itoa(i+1)))
		if due[i] {
			message = "rule applies"
		}
		if next := r.Hours.Next(now.In(p.zone)); !next.IsZero() {
			log = log.With("zone", p.zone.String(), "next_change", next.Format("Mon 2006-01-02 15:04 MST"))
		}
		log.Info(message)
	}
}
