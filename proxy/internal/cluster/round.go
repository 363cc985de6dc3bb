package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/shaper"
)

const (
	// round is how often a member measures its buckets and renews the leases that are due.
	round = 125 * time.Millisecond

	// A call to Redis fails if it takes longer than these timeouts.
	replyTimeout   = 500 * time.Millisecond
	connectTimeout = 2 * time.Second

	// When Redis stops answering, the instances reach the even split in two steps, so that
	// the sum of their rates never exceeds the limit. After distrustAfter, each instance
	// that is above the even split slows down. After fallbackAfter, each instance that is
	// below it speeds up. Only after leaseTime does Redis grant an instance's share to others.
	distrustAfter = time.Second
	fallbackAfter = distrustAfter + 2*round
	leaseTime     = fallbackAfter + 2*round

	// warmUp is how long a Redis that has lost its keys needs to hear from every instance.
	// Its grants are ignored until then, because they would be too large.
	warmUp = 750 * time.Millisecond

	// maxRenewals is the most renewals in one batch. Redis needs about a round for so many.
	maxRenewals = 5000
	// maxReleases is the most releases in one batch. Further leases are left to expire.
	maxReleases = maxRenewals / 5
)

// A batch is the requests of one exchange with Redis: first the releases, then the renewals.
type batch struct {
	requests []request
	renewing []*lease // These are the leases of the renewals, in the same order.
}

// run is the member's goroutine. It keeps at most one batch in flight. Once in each round
// it considers all leases, and between rounds it renews only those that are urgent.
func (m *Member) run(ctx context.Context) {
	ticker := time.NewTicker(round)
	defer ticker.Stop()
	var (
		replies  = make(chan reply)
		inFlight *batch
		urgent   []*lease // These are renewed as soon as no batch is in flight.
		waiting  []*lease // These lack their fair share, and become urgent when retry fires.
		retry    <-chan time.Time
	)
	for roundDue := true; ; {
		if inFlight == nil && (roundDue || urgent != nil && m.trusted) {
			if roundDue {
				urgent, waiting = slices.Collect(maps.Values(m.leases)), nil
			}
			inFlight = m.newBatch(urgent)
			roundDue, urgent = false, nil
			go func(requests []request) { replies <- m.store.exchange(ctx, requests, true) }(inFlight.requests)
		}
		select {
		case now := <-ticker.C:
			m.collectChanges(now)
			m.checkAvailability(now)
			m.updateLeases(now)
			m.publishStatus(now)
			roundDue = true
		case <-m.Pool.Starved():
			urgent = append(urgent, m.collectChanges(time.Now())...)
		case <-retry:
			urgent, waiting = append(urgent, waiting...), nil
		case r := <-replies:
			for _, l := range m.applyReply(inFlight, r) {
				if l.mustConfirmDecrease() {
					urgent = append(urgent, l)
				} else if l.belowFairShare() {
					waiting = append(waiting, l)
				}
			}
			inFlight = nil
			if waiting != nil {
				retry = time.After(round / 3)
			}
		case <-ctx.Done():
			if inFlight != nil {
				<-replies
			}
			m.leave()
			return
		}
	}
}

// collectChanges adds a lease for each new bucket and shared setting. It returns the
// leases whose buckets have been throttled while they were watched.
func (m *Member) collectChanges(now time.Time) (throttled []*lease) {
	m.mu.Lock()
	for _, l := range m.newSettings {
		m.leases[l.bucket] = l
	}
	m.newSettings = nil
	m.mu.Unlock()

	for _, b := range m.Pool.Changed() {
		l, use := m.leases[b], b.Use()
		if l == nil {
			l = newLease(b, use.Rate, now)
			m.leases[b] = l
		}
		l.observe(now, use)
		if use.Starved {
			throttled = append(throttled, l)
		}
	}
	return throttled
}

// checkAvailability updates trusted and unavailable from the time since Redis last answered.
func (m *Member) checkAvailability(now time.Time) {
	silence := now.Sub(m.lastAnswered)
	m.trusted = m.trusted && silence < distrustAfter
	firstCallPending := m.lastErr == nil && m.lastAnswered.IsZero()
	if !m.unavailable && silence >= fallbackAfter && !firstCallPending {
		m.unavailable = true
		m.log.Warn("Redis is unavailable; each limit is divided by the number of instances", "instances", m.instances, "error", m.outageCause())
	}
	m.Pool.SetSplit(m.split())
}

// updateLeases measures the demand of each bucket, drops the leases that are no longer
// needed, and moves the buckets that lack a valid grant to the even split.
func (m *Member) updateLeases(now time.Time) {
	mayIncrease := now.Sub(m.lastAnswered) >= fallbackAfter
	for b, l := range m.leases {
		use := b.Use()
		l.demand.measure(now, use)
		l.observe(now, use)
		switch {
		case l.unused(now):
			b.End()
			delete(m.leases, b)
			if m.trusted && l.registered() && l.held > l.lastGrant.lowestLimit*negligibleFraction {
				m.releases = append(m.releases, request{key: l.key})
			}
		case !m.trusted:
			l.useEvenSplit(m.instances, mayIncrease)
		case l.registered() && now.Sub(l.renewed) > fallbackAfter:
			// Redis answers, but more renewals were due than the batches could hold.
			l.useEvenSplit(m.instances, false)
		}
	}
}

// split returns how the pool divides a limit for a bucket that has no grant yet.
func (m *Member) split() shaper.Split {
	split := shaper.Split{Processes: m.instances, InitialFraction: 1 / float64(m.instances)}
	if m.trusted {
		split.InitialFraction *= clientHeadroom
	}
	return split
}

// newBatch returns the pending releases, followed by the renewals that are due among the
// candidates, the most overdue first. The releases come first because a bucket may have
// become active again, and its release must not cancel its new lease.
func (m *Member) newBatch(candidates []*lease) *batch {
	type renewal struct {
		lease *lease
		due   time.Time
	}
	var renewals []renewal
	now := time.Now()
	horizon := now.Add(round / 2) // Each renewal goes in the round that is nearest to its time.
	for _, l := range candidates {
		if due, needed := l.nextRenewal(now, m.instances); needed && l.limit > 0 && due.Before(horizon) {
			renewals = append(renewals, renewal{l, due})
		}
	}
	slices.SortFunc(renewals, func(a, b renewal) int { return a.due.Compare(b.due) })

	b := &batch{requests: m.releases[:min(len(m.releases), maxReleases)]}
	m.releases = nil
	for _, r := range renewals[:min(len(renewals), maxRenewals)] {
		b.requests = append(b.requests, r.lease.newRequest(now, m.instances))
		b.renewing = append(b.renewing, r.lease)
	}
	return b
}

// applyReply processes the reply to a batch. It returns the leases whose grants it has applied.
func (m *Member) applyReply(b *batch, r reply) (granted []*lease) {
	m.lastErr = r.err
	if r.err != nil {
		m.failures.Add(1)
		return nil
	}
	if m.unavailable || m.lastAnswered.IsZero() {
		m.log.Info("Redis answers; limits are shared by demand")
	}
	m.lastAnswered, m.unavailable = r.sent, false
	m.trusted = r.membershipAge >= warmUp
	if m.trusted && r.instances != m.instances {
		m.instances = max(1, r.instances)
		m.log.Info("the number of instances has changed", "instances", m.instances)
	}
	m.Pool.SetSplit(m.split())

	releases := len(b.requests) - len(b.renewing)
	for i, l := range b.renewing {
		req, g := b.requests[releases+i], r.grants[releases+i]
		l.lastRequest, l.renewed = req, r.sent
		if m.trusted {
			l.applyGrant(req, g, m.instances)
			granted = append(granted, l)
		} else {
			l.useEvenSplit(m.instances, false)
		}
		if g.lowestLimit < req.limit*0.999 { // The factor allows for rounding.
			m.noteLowerLimit(l, g.lowestLimit/req.limit, r.sent)
		}
	}
	return granted
}

// leave removes the instance from the cluster, and releases as many leases as one batch
// can hold. The other leases expire.
func (m *Member) leave() {
	defer m.store.close()
	var releases []request
	for _, l := range m.leases {
		l.useEvenSplit(m.instances, false)
		if l.registered() && (!l.perClient || len(releases) < maxReleases) {
			releases = append(releases, request{key: l.key})
		}
	}
	if m.trusted {
		ctx, cancel := context.WithTimeout(context.Background(), replyTimeout)
		defer cancel()
		m.store.exchange(ctx, releases, false)
	}
}
