package shaper

import (
	"time"

	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
)

// A bucket is the token bucket of a node. When a bucket has too few tokens for the next
// item, the bucket is throttled: the traffic below it is paused, and the bucket stays in
// the scheduler's timer heap until enough tokens have accumulated.
type bucket struct {
	tokenBucket
	node *node
	// kinds is the traffic that the bucket limits: all traffic for a byte bucket, and only
	// datagrams for a packet bucket.
	kinds    queue.Kind
	timer    minheap.Slot[*bucket] // the bucket's place in Scheduler.timers
	target   int                   // the number of tokens that a throttled bucket waits for
	lease    *Lease                // set while the bucket has a lease on a pooled limit
	flushing bool                  // set during [node.flush], when even one token is worth granting
}

func newBucket(n *node, kinds queue.Kind, trace *Trace) *bucket {
	b := &bucket{node: n, kinds: kinds}
	b.timer.Value = b
	if trace != nil {
		b.trace = &playback{Trace: trace}
	}
	return b
}

func (b *bucket) countsBytes() bool { return b.kinds == queue.AllKinds }

// throttled reports whether the bucket is waiting for tokens. A nil bucket never is.
func (b *bucket) throttled() bool { return b != nil && b.timer.InHeap() }

// throttle pauses the traffic below the bucket until there are enough tokens to be worth
// a wake-up. kind and size describe the next item.
func (b *bucket) throttle(now time.Time, kind queue.Kind, size int) {
	b.lease.noteThrottled(now)
	target, long := b.wakeupTarget(kind, size)
	b.target = target
	wait := b.beginWait(now, target)
	end := b.node.sched.elapsed(now) + wait
	// The bucket makes up for a coalesced timer as for a late timer. A trace is exempt because
	// its timing must be exact, and a leased bucket because its allowance for late timers is too small.
	if long && wait >= 4*timerCoalescing && b.trace == nil && b.lease == nil {
		end = (end + timerCoalescing - 1).Truncate(timerCoalescing)
	}
	b.node.sched.timers.Put(&b.timer, int64(end))
	b.node.updatePause()
}

// unthrottle ends the wait of a throttled bucket, so that its traffic can be served.
func (b *bucket) unthrottle(now time.Time) {
	b.endWait(now, b.target)
	b.cancelWait()
}

// cancelWait takes the bucket off the timer heap and resumes its traffic. Unlike
// unthrottle, cancelWait gives the bucket no allowance for a late timer.
func (b *bucket) cancelWait() {
	b.waiting = false
	b.node.sched.timers.Remove(&b.timer)
	b.node.updatePause()
}

// cost returns the number of tokens that an item of size bytes costs.
func (b *bucket) cost(size int) int {
	if b.countsBytes() {
		return size
	}
	return 1
}

// datagramThreshold returns the number of tokens that a datagram has to wait for. A
// datagram larger than the burst waits for a full bucket and leaves a debt. With a trace
// no debt is allowed, because the datagram would otherwise pass during a gap in the trace.
func (b *bucket) datagramThreshold(size int) int {
	if b.trace != nil {
		return max(1, size)
	}
	return min(b.cost(size), b.burst)
}

// canOverdraw reports whether size bytes may go ahead of the waiting traffic, when the
// bucket holds the given tokens. The debt may reach one MTU, except with a trace.
func (b *bucket) canOverdraw(size int, tokens float64) bool {
	if b.trace != nil {
		return tokens >= float64(b.datagramThreshold(size))
	}
	return size <= mtu && tokens >= float64(b.cost(size)-b.cost(mtu))
}

// tokens returns the number of tokens that may be spent now, after discarding any that
// the bucket is not entitled to keep.
func (b *bucket) tokens(now time.Time) float64 {
	keep, sched := 0, b.node.sched
	b.trace.begin(now)
	if b.node.queue.Len() > 0 {
		// While streams wait for another bucket, this bucket may accumulate a whole quantum.
		// Otherwise its burst would split their grants into many small writes.
		if b.countsBytes() && sched.claims > 0 {
			keep = b.quantum()
		}
		// Every bucket on the path makes up for a late timer. Otherwise this bucket would
		// hold back the extra traffic that the throttled bucket releases.
		if sched.lateness > 0 {
			b.allowLateness(now, keep, sched.lateness)
		}
	}
	return b.available(now, keep)
}
