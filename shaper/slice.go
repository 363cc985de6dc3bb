package shaper

import (
	"math"
	"time"

	"github.com/weir/weir/queue"
)

// This file decides how much goes at a time, which trades smoothness for wake-ups.

const (
	// grain is the least time between two drains. It bounds the wake-ups, and is
	// what a Go timer can tell apart in an idle process.
	grain = time.Millisecond

	// A slice is the time at a bucket's rate that a waiting stream is granted at
	// once. It is short while streams are few, for a smooth flow, and grows with
	// their number, because a write below ampleWrite costs much the same whatever its size.
	shortestSlice = 5 * time.Millisecond
	longestSlice  = time.Second
	ampleWrite    = 128 << 10

	// Waits for a long slice end together, on a multiple of this.
	crowdGrain = 10 * time.Millisecond
)

// tick returns the tokens for which the drain finds it worth waking. A small
// burst asks for a smooth flow, so it shortens the tick.
func (g *gate) tick() int {
	return max(1, during(grain, g.rate), min(g.burst, during(shortestSlice, g.rate)))
}

// crowd returns the number of waiting streams that slices below n are sized for. Each
// shaper has an equal part of the wake-ups, so one with few streams stays smooth beside a busy one.
func (n *node) crowd() int {
	for !n.level.whole {
		n = n.parent
	}
	return min(n.sched.claims, n.queue.Leaves()*n.sched.claimants)
}

// sliceAmong returns a millisecond for each stream that waits, and less for each beyond 225.
func sliceAmong(streams int) time.Duration {
	n := float64(streams)
	return min(time.Duration(min(n, 15*math.Sqrt(n))*float64(time.Millisecond)), longestSlice)
}

// share returns the bytes of one stream's turn: its part of a slice.
func (g *gate) share() int {
	stretch := max(1, float64(sliceAmong(g.node.crowd()))/float64(shortestSlice))
	tick := g.tick()
	most := max(tick, ampleWrite)
	if g.node.queue.Load().Packets > 0 {
		most = tick // datagrams wait here, and a long turn would outlast their queue
	} else if g.lease != nil {
		most = min(most, tick*int(g.lease.longestTurn()/shortestSlice))
	}
	return max(min(tick, quantum), min(most, int(float64(tick)*stretch)/max(1, g.node.queue.Leaves())))
}

// least returns the tokens that must be at hand to serve size bytes of a lane.
// A datagram goes whole. A stream goes in pieces that are worth a write, or with
// all that an idle bucket has.
func (g *gate) least(now time.Time, lane queue.Lane, size int) int {
	if lane == queue.Datagrams {
		return g.deposit(size)
	}
	if g.settling {
		return 1
	}
	least := min(size, (g.share()+1)/2)
	if !g.busy(now) {
		least = min(least, max(g.tick(), g.burst))
	}
	return least
}

// worthWaking returns the tokens to stay shut for when size bytes of a lane are
// next, and whether that is a long slice.
func (g *gate) worthWaking(lane queue.Lane, size int) (tokens int, long bool) {
	if lane == queue.Datagrams {
		return g.deposit(size), false
	}
	tick, share := g.tick(), g.share()
	if share <= tick {
		return min(size, tick), false
	}
	// Streams with a bucket each would otherwise wake in step.
	tokens = min(size, (share+1)/2+int(float64(share)*g.node.sched.scatter()))
	return tokens, tokens > tick
}

// plan begins a wait for size bytes of a lane, and returns its end, from the
// scheduler's epoch.
func (g *gate) plan(now time.Time, lane queue.Lane, size int) time.Duration {
	target, long := g.worthWaking(lane, size)
	g.target = target
	wait := g.await(now, target)
	end := now.Sub(g.node.sched.epoch) + wait
	// What is added is repaid like a late timer. A trace's gaps must show, though,
	// and a lease repays too little.
	if long && wait >= 4*crowdGrain && g.trace == nil && g.lease == nil {
		return (end + crowdGrain - 1).Truncate(crowdGrain)
	}
	return end
}

// scatter returns numbers in [0, 1), any run of which is evenly spread.
func (s *Scheduler) scatter() float64 {
	_, s.phase = math.Modf(s.phase + math.Phi)
	return s.phase
}
