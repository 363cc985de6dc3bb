package cluster

import (
	"cmp"
	"time"

	"github.com/weir/weir/shaper"
)

// These are parts of an even split of a limit among the instances.
const (
	// A share is just what a bucket uses, so that nothing lies idle beside hungry ones.
	// It may go beyond that by a margin, which is how it shows that it needs more. All
	// margins together could be used for a third of a second, or 3% of any second.
	margin = 0.09
	// reserve is the margin of a client, and all that it has before its first lease.
	reserve = 0.15
	// A client below light takes no spare, and renews seldom. One below slight is not
	// worth reporting.
	light  = 0.25
	slight = 0.01
)

// How often a client renews while nothing changes. The shorter is how long a newcomer
// on another instance may wait for it to give way.
const (
	busyRenewal  = 2 * round
	lightRenewal = 8 * round
	// forgetAfter is how long a client stays busy after hunger, and leased after use.
	forgetAfter = 3 * time.Second
)

// A bucket is what a tenancy needs of a [shaper.Lease].
type bucket interface {
	Use() shaper.Use
	Set(rate, of shaper.Rate, watch bool)
	End()
}

// A tenancy is an instance's hold on one limit.
type tenancy struct {
	bucket
	demand
	name, key string // the first is that of the whole, also for a client
	whole     bool
	agreement bool // it is no bucket

	limit, rate shaper.Rate // of the bucket, as last seen
	held        shaper.Rate // what it may use of the limit
	asked       ask         // last
	granted     grant
	renewed     time.Time // when that was asked for; zero without a lease
}

// over reports whether the bucket no longer needs a lease.
func (t *tenancy) over(now time.Time) bool {
	return t.limit == 0 || !t.whole && now.Sub(t.usedAt) > forgetAfter
}

// even returns the lowest limit that is known, divided by the instances.
func (t *tenancy) even(instances int) shaper.Rate {
	return min(t.limit, cmp.Or(t.granted.lowest, t.limit)) / shaper.Rate(instances)
}

func (t *tenancy) light(now time.Time, instances int) bool {
	return !t.whole && now.Sub(t.hungryAt) > forgetAfter && t.need < light*t.even(instances)
}

func (t *tenancy) ask(now time.Time, instances int) ask {
	a := ask{key: t.key, limit: t.limit, need: min(t.need, t.limit), held: t.held, takesSpare: !t.light(now, instances)}
	if t.hungry {
		a.need = t.limit
	}
	return a
}

// due returns when it should next ask, or false if it need not.
func (t *tenancy) due(now time.Time, instances int) (time.Time, bool) {
	a := t.ask(now, instances)
	shifted := (a.need == a.limit) != (t.asked.need == t.asked.limit) || a.limit != t.asked.limit
	switch {
	case t.whole:
		return time.Time{}, true
	case t.renewed.IsZero():
		return now, a.need >= slight*t.even(instances)
	case shifted, t.givesWay(), t.awaits():
		return t.renewed, true
	case a.takesSpare:
		return t.renewed.Add(busyRenewal), true
	default:
		return t.renewed.Add(lightRenewal), true
	}
}

// step is the least change of a share that is worth hurrying for.
func (t *tenancy) step() shaper.Rate { return t.granted.lowest / 50 }

// givesWay reports whether Redis still takes it to hold much more than it does.
func (t *tenancy) givesWay() bool { return t.asked.held > t.held+t.step() }

// awaits reports whether others have yet to give up much of its fair share.
func (t *tenancy) awaits() bool { return t.held < t.granted.fair-t.step() }

// take puts a grant in force.
func (t *tenancy) take(a ask, g grant, instances int) {
	t.granted, t.held = g, g.share
	even := t.even(instances)
	beyond := margin * even
	if !t.whole {
		beyond = reserve * even
	}
	rate := g.share
	switch {
	case !a.takesSpare:
		rate = 2*g.share + beyond
	case a.need <= g.fair && a.need < a.limit:
		rate = min(g.share+beyond, max(g.share, a.need+beyond))
	}
	// It hurries for more only where that would be taken from nobody who needs it.
	watch := !a.takesSpare && g.holders == 1 || t.whole && g.fair > a.need+t.step()
	// It never stands still, even while others hold everything.
	t.run(min(max(rate, beyond/3), g.lowest, a.limit), watch)
}

// keepEven has it run at an even part, or if it is cautious at no more than before.
func (t *tenancy) keepEven(instances int, cautious bool) {
	t.held = t.even(instances)
	if cautious {
		t.held = min(t.held, t.rate)
	}
	t.run(t.held, false)
}

func (t *tenancy) run(rate shaper.Rate, watch bool) {
	if t.limit > 0 {
		t.rate = rate
		t.Set(rate, t.limit, watch)
	}
}
