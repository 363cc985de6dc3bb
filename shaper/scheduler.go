package shaper

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
)

// DefaultMemory bounds the datagrams that wait in a shaper made by [New].
const DefaultMemory = 1 << 30

// A Scheduler drains the queues of any number of shapers, with one lock and
// one timer. No goroutine runs and nothing ticks while nothing waits, so it
// needs no closing.
type Scheduler struct {
	memory *queue.Memory
	clock  clock
	epoch  time.Time

	mu       sync.Mutex
	openings minheap.Heap[*gate] // shut gates, by time since the epoch
	timer    timer
	alarm    time.Duration // when the timer fires, or never
	drained  time.Duration // when it last did
	lateness time.Duration // of the drain under way, beyond the grain

	granted []*Stream // streams with a grant from the turns under way
	news    []flow    // flows whose deliver is due

	arrivals int64   // items ever queued
	claims   int     // streams that wait
	phase    float64 // of scatter
}

const never = time.Duration(math.MaxInt64)

// A clock is the scheduler's source of time. Tests make it run late.
type clock struct {
	now       func() time.Time
	afterFunc func(time.Duration, func()) timer
}

type timer interface{ Reset(time.Duration) bool }

// NewScheduler returns a scheduler whose queued datagrams count against memory.
func NewScheduler(memory *queue.Memory) *Scheduler {
	return newScheduler(memory, clock{
		now:       time.Now,
		afterFunc: func(d time.Duration, f func()) timer { return time.AfterFunc(d, f) },
	})
}

func newScheduler(memory *queue.Memory, c clock) *Scheduler {
	return &Scheduler{memory: memory, clock: c, epoch: c.now(), alarm: never, drained: -grain}
}

// lock returns the time, read under the lock so that it never goes back.
func (s *Scheduler) lock() time.Time {
	s.mu.Lock()
	return s.clock.now()
}

// unlock sets the timer for whatever is left to do.
func (s *Scheduler) unlock(now time.Time) {
	defer s.mu.Unlock()
	var next time.Duration
	if len(s.news) == 0 {
		first := s.openings.Min()
		if first == nil {
			return
		}
		next = max(time.Duration(first.Key()), s.drained+grain)
	}
	if next >= s.alarm {
		return
	}
	s.alarm = next
	if wait := next - now.Sub(s.epoch); s.timer == nil {
		s.timer = s.clock.afterFunc(wait, s.drain)
	} else {
		s.timer.Reset(wait)
	}
}

// drain opens the gates whose time has come and serves their trees. The timer
// runs it on a goroutine of its own each time, so a slow delivery does not
// hold up the next drain.
func (s *Scheduler) drain() {
	now := s.lock()
	s.drained = now.Sub(s.epoch)
	if first := s.openings.Min(); first != nil {
		s.lateness = min(s.drained-time.Duration(first.Key())-grain, maxRepaid)
	}

	// All open before any is served, or the first would pass the others.
	roots := make([]*node, 0, 8)
	for first := s.openings.Min(); first != nil && first.Key() <= int64(s.drained); first = s.openings.Min() {
		s.open(now, first.Value)
		if root := first.Value.node.root(); len(roots) == 0 || roots[len(roots)-1] != root {
			roots = append(roots, root)
		}
	}
	for _, root := range roots {
		root.serve(now)
	}
	news := s.news
	s.news, s.alarm, s.lateness = nil, never, 0
	s.unlock(now)

	for _, f := range news {
		f.deliver()
	}
}

// shut pauses what is below g until it is worth waking for size bytes of a lane.
func (s *Scheduler) shut(now time.Time, g *gate, lane queue.Lane, size int) {
	g.target = g.worthWaking(lane, size)
	g.lease.starve(now)
	wait := g.await(now, g.target)
	at := now.Sub(s.epoch) + wait
	if lane == queue.Streams && g.target > g.tick() && wait >= 4*crowdGrain && g.trace == nil && g.lease == nil {
		at = (at + crowdGrain - 1).Truncate(crowdGrain) // it is repaid like a late timer
	}
	s.openings.Put(&g.opening, int64(at))
	g.node.repause()
}

// open lets a shut gate's waiters take turns again. The caller serves them.
func (s *Scheduler) open(now time.Time, g *gate) {
	g.resume(now, g.target)
	s.unshut(g)
}

func (s *Scheduler) unshut(g *gate) {
	s.openings.Remove(&g.opening)
	g.node.repause()
}

// endTurns withdraws the claims of the streams that were just granted
// something. Each must write that first, and one that is stuck gets no more.
func (s *Scheduler) endTurns() {
	for _, stream := range s.granted {
		stream.withdraw()
		s.news = append(s.news, stream)
	}
	clear(s.granted)
	s.granted = s.granted[:0]
}

// told strikes out the delivery just noted for f, whose user is in the call
// that made the news.
func (s *Scheduler) told(f flow) {
	if last := len(s.news) - 1; last >= 0 && s.news[last] == f {
		s.news = slices.Delete(s.news, last, last+1)
	}
}

// scatter returns numbers in [0, 1), any run of which is evenly spread.
func (s *Scheduler) scatter() float64 {
	_, s.phase = math.Modf(s.phase + math.Phi)
	return s.phase
}
