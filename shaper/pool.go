package shaper

import (
	"math"
	"time"
)

// maxPooledLateness replaces maxLateness for a pooled bucket. Other processes use the same
// limit while a timer is late, so the extra traffic must stay a small part of any second.
const maxPooledLateness = 20 * time.Millisecond

// A Pool tracks the buckets whose limits are divided among several processes. Each such
// bucket runs at a part of its limit. The pool's owner agrees on the parts with the other
// processes, and sets each part through the bucket's [Lease]. A Pool is safe for
// concurrent use.
type Pool struct {
	sched   *Scheduler
	starved chan struct{}

	// The scheduler's lock guards these fields.
	split   Split
	changed []*Lease
}

// A Split says how a pool's limits are divided until a lease has been given a rate.
type Split struct {
	// Processes is the number of processes. It divides the rate of a whole shaper or link, and
	// also every burst and queue.
	Processes int
	// InitialFraction is the fraction of the per-client rate that a client starts with.
	InitialFraction float64
}

// Pooled places a limit in a pool. The zero value means that the limit is not pooled.
type Pooled struct {
	Pool *Pool // must use the same scheduler as the shaper or link
	// Name identifies the limit in all processes.
	Name string
}

// NewPool returns a pool for shapers and links that use the scheduler s.
func (s *Scheduler) NewPool(split Split) *Pool {
	return &Pool{sched: s, split: split, starved: make(chan struct{}, 1)}
}

// SetSplit replaces the split. The new split applies to a bucket when its lease next
// begins or is set.
func (p *Pool) SetSplit(split Split) {
	p.sched.mu.Lock()
	defer p.sched.mu.Unlock()
	p.split = split
}

// Changed returns the leases that have begun or starved since the last call. A client's
// lease begins when the client sends data.
func (p *Pool) Changed() []*Lease {
	p.sched.mu.Lock()
	defer p.sched.mu.Unlock()
	changed := p.changed
	p.changed = nil
	return changed
}

// Starved returns a channel that receives a value when a leased bucket runs out of tokens,
// if the pool's owner has asked to be told of that. See [Lease.Set].
func (p *Pool) Starved() <-chan struct{} { return p.starved }

// A Lease is one bucket's part of a pooled limit.
type Lease struct {
	Name string
	// Aggregate is true for the bucket of a whole shaper or link, and false for the bucket of Client.
	Aggregate bool
	Client    Client

	bucket *bucket
	pool   *Pool
	// rate is the part of limit that the bucket may use. If the configured limit falls below
	// limit, the bucket's rate falls in proportion.
	rate, limit      Rate
	bytes            int64
	lastThrottled    time.Time
	watched, starved bool
}

// Use describes the traffic of a leased bucket.
type Use struct {
	Limit Rate  // the whole limit, or zero once the lease has ended
	Rate  Rate  // the rate that the bucket runs at
	Bytes int64 // the bytes passed since the lease began
	// Backlog is the time since the bucket last had tokens to spare. It is zero unless data
	// is waiting or being dropped.
	Backlog time.Duration
	// Starved is true if the bucket was throttled while the lease was watched.
	Starved bool
}

// maxQuantumTime bounds a quantum, as a time at the bucket's rate. The limit of a whole
// shaper or link must hold in every second, and a client's demand is measured a few times
// a second. A longer quantum would distort both.
func (l *Lease) maxQuantumTime() time.Duration {
	if l.Aggregate {
		return maxPooledLateness
	}
	return 250 * time.Millisecond
}

func (l *Lease) ended() bool { return l.bucket.lease != l }

// Use returns the bucket's traffic, and resets Starved.
func (l *Lease) Use() Use {
	now := l.pool.sched.lock()
	defer l.pool.sched.mu.Unlock()
	if l.ended() {
		return Use{}
	}
	b := l.bucket
	b.tokens(now) // This brings lastSurplus up to date.
	u := Use{Limit: b.node.level.Rate, Rate: Rate(b.rate), Bytes: l.bytes, Starved: l.starved}
	l.starved = false
	// A bucket without a queue drops data and is never busy, so recent throttling counts too.
	if b.busy(now) || now.Sub(l.lastThrottled) < maxPooledLateness {
		u.Backlog = now.Sub(b.lastSurplus)
	}
	return u
}

// Set makes the bucket run at rate, which must be above zero. limit is the whole limit that
// rate was computed from. If watch is true, the lease starves the next time that the bucket
// is throttled. A client's lease is watched from its beginning.
func (l *Lease) Set(rate, limit Rate, watch bool) {
	now := l.pool.sched.lock()
	defer l.pool.sched.unlock(now)
	l.rate, l.limit, l.watched = rate, limit, watch
	if !l.ended() {
		l.bucket.node.applyLocalLimit(now)
	}
}

// End ends a client's lease, which returns the client's bucket to [Split.InitialFraction]. The
// client's next traffic begins a new lease. End does nothing if Aggregate is true.
func (l *Lease) End() {
	now := l.pool.sched.lock()
	defer l.pool.sched.unlock(now)
	if !l.ended() && !l.Aggregate {
		l.bucket.lease = nil
		l.bucket.node.applyLocalLimit(now)
	}
}

// noteThrottled records that the lease's bucket is being throttled. l may be nil.
func (l *Lease) noteThrottled(now time.Time) {
	if l == nil {
		return
	}
	l.lastThrottled = now
	if !l.watched {
		return
	}
	l.watched, l.starved = false, true
	l.pool.changed = append(l.pool.changed, l)
	signal(l.pool.starved)
}

// lease returns the lease of the node's byte bucket, or nil.
func (n *node) lease() *Lease {
	if n.byteBucket == nil {
		return nil
	}
	return n.byteBucket.lease
}

// needsLease reports whether the node has a pooled byte bucket without a lease.
func (n *node) needsLease() bool {
	return n.level.Pool != nil && n.byteBucket != nil && n.byteBucket.lease == nil
}

// beginLease gives the node's byte bucket a lease, if the bucket needs one.
func (n *node) beginLease(now time.Time, client Client) {
	if !n.needsLease() {
		return
	}
	b, l := n.byteBucket, n.level
	b.lease = &Lease{Name: l.Name, Aggregate: l.aggregate, Client: client, bucket: b, pool: l.Pool, watched: !l.aggregate}
	b.lastSurplus = now
	l.Pool.changed = append(l.Pool.changed, b.lease)
}

// ensureLease begins the client's lease, if the client needs one.
func (c *client) ensureLease(now time.Time) {
	if c.needsLease() {
		c.setLevel(now, c.level) // The pool's split may have changed since the bucket was set.
		c.beginLease(now, c.id())
	}
}

// applyLocalLimit reconfigures a pooled node if its localLimit has changed.
func (n *node) applyLocalLimit(now time.Time) {
	if local := n.localLimit(); float64(local.Rate) != n.byteBucket.rate || local.Burst != n.byteBucket.burst {
		n.flush(now)
		n.setLevel(now, n.level)
		n.serveTree(now)
		n.dropExcess()
	}
}

// localLimit returns the part of the node's limit that this process may use. That is the
// whole limit unless the limit is pooled.
func (n *node) localLimit() Limit {
	l, pool := n.level.Limit, n.level.Pool
	if pool == nil || l.Rate == 0 {
		return l
	}
	fullRate, ways := l.Rate, max(1, pool.split.Processes)
	switch lease := n.lease(); {
	case lease != nil && lease.rate > 0:
		l.Rate = lease.rate * min(1, fullRate/lease.limit)
	case n.level.aggregate:
		l.Rate /= Rate(ways)
	default:
		l.Rate *= Rate(pool.split.InitialFraction)
	}
	// The burst and the queue are divided too, but stay large enough for the local rate.
	l.Burst = min(l.Burst, max(l.Burst/ways, tokensIn(defaultBurst, l.Rate), mtu))
	if fullQueue := l.Queue.Bytes; fullQueue < math.MaxInt {
		proportional := clamp(float64(fullQueue) * float64(l.Rate/fullRate))
		l.Queue.Bytes = min(fullQueue, max(fullQueue/ways, proportional, defaultQueueBytes))
	}
	return l
}
