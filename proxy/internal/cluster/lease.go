package cluster

import (
	"cmp"
	"time"

	"github.com/weir/weir/shaper"
)

// These constants are fractions of the even split, which is a limit divided by the number
// of instances.
const (
	// headroom is how far the bucket of a proxy or a link may run above its need. A share
	// covers only what the bucket has been using, so that no rate lies idle while other
	// instances are saturated. By using its headroom, a bucket shows that it needs more.
	// All instances together could use theirs for a third of a second before the shares
	// adapt, which exceeds the limit by 3% over one second.
	headroom = 0.09
	// clientHeadroom is the headroom of a client's bucket. It is also the rate of that
	// bucket before its first grant.
	clientHeadroom = 0.15
	// A client that needs less than lightFraction is light: it is granted no spare rate,
	// and renews its lease less often.
	lightFraction = 0.25
	// A client that needs less than negligibleFraction does not request a lease.
	negligibleFraction = 0.01
)

const (
	// A client renews its lease at one of these intervals while nothing changes. A new
	// connection on another instance may wait for busyRenewal until it gets its share.
	busyRenewal  = 2 * round
	lightRenewal = 8 * round
	// forgetAfter is how long a past state still counts: a client is not light for so long
	// after it was saturated, and keeps its lease for so long after its last traffic.
	forgetAfter = 3 * time.Second
)

// A bucket is what a lease controls: a [*shaper.Lease] or a [*sharedSetting].
type bucket interface {
	Use() shaper.Use
	Set(rate, limit shaper.Rate, watch bool)
	End()
}

// A lease tracks this instance's share of one limit. Only the member's goroutine uses it.
type lease struct {
	bucket bucket
	demand demand
	// name identifies the limit in all instances.
	name string
	// key is the Redis key without its prefix: the name, followed by the client if there is one.
	key string
	// perClient is true for a client's bucket, and false for that of a proxy or a link.
	perClient bool

	limit shaper.Rate // This is the full limit, as this instance has configured it.
	rate  shaper.Rate // The bucket runs at this rate, which includes any headroom.
	held  shaper.Rate // The next request reports this share as being in use.

	lastRequest request
	lastGrant   grant
	renewed     time.Time // This is when lastRequest was sent, or zero before the first reply.
}

// newLease returns the lease for a bucket that has just become active, and runs at rate.
func newLease(b *shaper.Lease, rate shaper.Rate, now time.Time) *lease {
	l := &lease{bucket: b, name: b.Name, key: b.Name, perClient: !b.Aggregate}
	l.demand = demand{measuredAt: now.Add(-round / 2), activeAt: now}
	if l.perClient {
		l.key += ":" + b.Client.String()
	} else {
		l.held = rate
	}
	return l
}

// observe records the present state of the bucket.
func (l *lease) observe(now time.Time, use shaper.Use) {
	l.limit, l.rate = use.Limit, use.Rate
	if use.Starved {
		l.demand.markSaturated(now)
	}
}

// registered reports whether Redis has answered a request for this lease.
func (l *lease) registered() bool { return !l.renewed.IsZero() }

// unused reports whether the limit is gone, or the client has been idle for forgetAfter.
func (l *lease) unused(now time.Time) bool {
	return l.limit == 0 || l.perClient && now.Sub(l.demand.activeAt) > forgetAfter
}

// evenSplit returns the lowest known limit, divided by the number of instances.
func (l *lease) evenSplit(instances int) shaper.Rate {
	return min(l.limit, cmp.Or(l.lastGrant.lowestLimit, l.limit)) / shaper.Rate(instances)
}

// newRequest returns the request that renews the lease. A saturated bucket asks for the
// full limit, because its real need cannot be measured.
func (l *lease) newRequest(now time.Time, instances int) request {
	d := &l.demand
	light := l.perClient && now.Sub(d.saturatedAt) > forgetAfter && d.need < lightFraction*l.evenSplit(instances)
	req := request{key: l.key, limit: l.limit, need: min(d.need, l.limit), held: l.held, wantsSpare: !light}
	if d.saturated {
		req.need = l.limit
	}
	return req
}

// nextRenewal returns when the lease should be renewed, and whether it is needed at all.
func (l *lease) nextRenewal(now time.Time, instances int) (due time.Time, needed bool) {
	req := l.newRequest(now, instances)
	changed := req.wantsAll() != l.lastRequest.wantsAll() || req.limit != l.lastRequest.limit
	switch {
	case !l.perClient:
		return time.Time{}, true // A proxy or a link renews in every round, ahead of the clients.
	case !l.registered():
		return now, req.need >= negligibleFraction*l.evenSplit(instances)
	case changed, l.mustConfirmDecrease(), l.belowFairShare():
		return l.renewed, true
	case req.wantsSpare:
		return l.renewed.Add(busyRenewal), true
	default:
		return l.renewed.Add(lightRenewal), true
	}
}

// tolerance is the largest error in a share that does not justify an early renewal: 2% of the limit.
func (l *lease) tolerance() shaper.Rate { return l.lastGrant.lowestLimit / 50 }

// mustConfirmDecrease reports whether the share has shrunk since the last request. Redis
// reserves the old share until the next request confirms the decrease.
func (l *lease) mustConfirmDecrease() bool { return l.lastRequest.held > l.held+l.tolerance() }

// belowFairShare reports whether other instances still hold part of this lease's fair share.
func (l *lease) belowFairShare() bool { return l.held < l.lastGrant.fairShare-l.tolerance() }

// applyGrant sets the bucket's rate from the grant that answered req.
func (l *lease) applyGrant(req request, g grant, instances int) {
	l.lastGrant, l.held = g, g.share
	extra := headroom * l.evenSplit(instances)
	if l.perClient {
		extra = clientHeadroom * l.evenSplit(instances)
	}
	rate := g.share
	switch {
	case !req.wantsSpare: // A light client renews seldom, so its traffic may double meanwhile.
		rate = 2*g.share + extra
	case req.need <= g.fairShare && !req.wantsAll(): // Any spare rate in the share counts as headroom.
		rate = min(g.share+extra, max(g.share, req.need+extra))
	}
	rate = max(rate, extra/3) // The bucket keeps moving even while other instances hold the whole limit.

	// A watched bucket renews as soon as it is throttled. That is worthwhile only if a
	// larger share is available without taking it from an instance that needs it.
	onlyHolder := !req.wantsSpare && g.holders == 1
	hasSpare := !l.perClient && g.fairShare > req.need+l.tolerance()
	l.setRate(min(rate, g.lowestLimit, req.limit), onlyHolder || hasSpare)
}

// useEvenSplit runs the bucket at the even split. Unless mayIncrease is set, a bucket that
// runs more slowly keeps its rate.
func (l *lease) useEvenSplit(instances int, mayIncrease bool) {
	l.held = l.evenSplit(instances)
	if !mayIncrease {
		l.held = min(l.held, l.rate)
	}
	l.setRate(l.held, false)
}

func (l *lease) setRate(rate shaper.Rate, watch bool) {
	if l.limit > 0 {
		l.rate = rate
		l.bucket.Set(rate, l.limit, watch)
	}
}
