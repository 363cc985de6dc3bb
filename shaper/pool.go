package shaper

import (
	"math"
	"time"
)

// leasedRepaid is the most lateness that a leased bucket makes up for. Others use
// the same limit meanwhile, so it must stay a small part of any second.
const leasedRepaid = 20 * time.Millisecond

// A Pool holds the buckets whose limits are shared with other processes. Each runs
// at a part of its limit, which the pool's owner sets through its [Lease]. It is safe
// for concurrent use.
type Pool struct {
	sched   *Scheduler
	starved chan struct{}

	// Guarded by the scheduler's lock.
	split Split
	news  []*Lease
}

// A Split is how a pool's limits are divided before any lease says so.
type Split struct {
	// Ways is among how many. It divides each burst and queue, and the rate of a whole
	// shaper or link.
	Ways int
	// Reserve is the part of its rate that a client has.
	Reserve float64
}

// Pooled says where a limit is shared. The zero value is nowhere.
type Pooled struct {
	Pool *Pool // of the same scheduler
	// Name is what all processes know the limit by.
	Name string
}

// NewPool returns a pool for the shapers and links that s drains.
func (s *Scheduler) NewPool(split Split) *Pool {
	return &Pool{sched: s, split: split, starved: make(chan struct{}, 1)}
}

// SetSplit holds for each bucket from when its lease next begins, or is set.
func (p *Pool) SetSplit(split Split) {
	p.sched.mu.Lock()
	defer p.sched.mu.Unlock()
	p.split = split
}

// Changed returns the leases that have begun or starved since the last call. That of a
// client begins with its traffic.
func (p *Pool) Changed() (news []*Lease) {
	p.sched.mu.Lock()
	defer p.sched.mu.Unlock()
	news, p.news = p.news, nil
	return news
}

// Starved is ready when a lease that is watched has made something wait.
func (p *Pool) Starved() <-chan struct{} { return p.starved }

// A Lease is one bucket's part of a shared limit.
type Lease struct {
	Name string
	// Whole is for a shaper's or a link's own bucket. Any other is Client's.
	Whole  bool
	Client Client

	gate *gate
	pool *Pool
	// It may run at rate, or at less in proportion if the limit falls below of.
	rate, of         Rate
	bytes            int64
	short            time.Time // when it last lacked tokens
	watched, starved bool
}

// Use is what a leased bucket has done.
type Use struct {
	Limit Rate  // in full; zero once the lease has ended
	Rate  Rate  // that it runs at
	Bytes int64 // since the lease began
	// Backlog is for how long it has had no token to spare, if anything waits or is dropped.
	Backlog time.Duration
	// Starved says that it made something wait while it was watched.
	Starved bool
}

// longestTurn bounds a stream's turn. A whole limit is checked second by second, and a
// client's demand is judged from its use a few times in each.
func (l *Lease) longestTurn() time.Duration {
	if l.Whole {
		return leasedRepaid
	}
	return 250 * time.Millisecond
}

func (l *Lease) ended() bool { return l.gate.lease != l }

// Use returns what the bucket has done, and clears Starved.
func (l *Lease) Use() (u Use) {
	now := l.pool.sched.lock()
	defer l.pool.sched.mu.Unlock()
	if l.ended() {
		return u
	}
	g := l.gate
	g.tokens(now)
	// Without a queue nothing waits for long, since it is dropped.
	if g.busy(now) || now.Sub(l.short) < leasedRepaid {
		u.Backlog = now.Sub(g.spilled)
	}
	u.Limit, u.Rate, u.Bytes, u.Starved, l.starved = g.node.level.Rate, Rate(g.rate), l.bytes, l.starved, false
	return u
}

// Set has the bucket run at a rate above zero, out of a limit. If watch is set, the
// pool is told as soon as that is too little. A client's new lease is watched.
func (l *Lease) Set(rate, of Rate, watch bool) {
	now := l.pool.sched.lock()
	defer l.pool.sched.unlock(now)
	l.rate, l.of, l.watched = rate, of, watch
	if !l.ended() {
		l.gate.node.refit(now)
	}
}

// End returns a client's bucket to the reserve, until its next traffic.
func (l *Lease) End() {
	now := l.pool.sched.lock()
	defer l.pool.sched.unlock(now)
	if !l.ended() && !l.Whole {
		l.gate.lease = nil
		l.gate.node.refit(now)
	}
}

// refit puts the node's part of its limit in force, if that has changed.
func (n *node) refit(now time.Time) {
	if part := n.part(); float64(part.Rate) != n.bytes.rate || part.Burst != n.bytes.burst {
		n.settle(now)
		n.set(now, n.level)
		n.root().serve(now)
		n.trim()
	}
}

// part returns the node's own part of its level's limit.
func (n *node) part() Limit {
	l, pool := n.level.Limit, n.level.Pool
	if pool == nil || l.Rate == 0 {
		return l
	}
	full, ways := l.Rate, max(1, pool.split.Ways)
	switch {
	case n.bytes != nil && n.bytes.lease != nil && n.bytes.lease.rate > 0:
		l.Rate = n.bytes.lease.rate * min(1, full/n.bytes.lease.of)
	case n.level.whole:
		l.Rate /= Rate(ways)
	default:
		l.Rate *= Rate(pool.split.Reserve)
	}
	l.Burst = min(l.Burst, max(l.Burst/ways, during(defaultBurst, float64(l.Rate)), quantum))
	if queue := l.Queue.Bytes; queue < math.MaxInt {
		l.Queue.Bytes = min(queue, max(queue/ways, clamp(float64(queue)*float64(l.Rate/full)), defaultQueueBytes))
	}
	return l
}

// enlist begins a lease for a byte bucket that should have one.
func (g *gate) enlist(now time.Time, client Client) {
	l := g.node.level
	if l.Pool == nil || g.lease != nil || g != g.node.bytes {
		return
	}
	g.lease, g.spilled = &Lease{Name: l.Name, Whole: l.whole, Client: client, gate: g, pool: l.Pool, watched: !l.whole}, now
	l.Pool.news = append(l.Pool.news, g.lease)
}

// starve is told that the bucket makes something wait.
func (l *Lease) starve(now time.Time) {
	if l == nil {
		return
	}
	l.short = now
	if !l.watched {
		return
	}
	l.watched, l.starved, l.pool.news = false, true, append(l.pool.news, l)
	select {
	case l.pool.starved <- struct{}{}:
	default:
	}
}

// enlist begins the lease of a flow's client, on the reserve as it is now.
func (l *leaf) enlist(now time.Time) {
	if c := l.client; c.level.Pool != nil && c.bytes != nil && c.bytes.lease == nil {
		c.set(now, c.level)
		c.bytes.enlist(now, c.id)
	}
}
