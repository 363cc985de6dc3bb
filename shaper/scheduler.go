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
// one alarm. No goroutine runs and nothing ticks while nothing waits, so it
// needs no closing.
type Scheduler struct {
	memory *queue.Memory
	clock  clock
	epoch  time.Time

	mu       sync.Mutex
	openings minheap.Heap[*gate] // shut gates, by time since the epoch
	alarm    Alarm
	armed    time.Duration // when it rings, or never
	drained  time.Duration // when it last did
	lateness time.Duration // of the drain under way, beyond the grain

	granted []*Stream // streams with a grant from the turns under way
	news    []flow    // flows whose deliver is due

	arrivals  int64   // items ever queued
	claims    int     // streams that wait
	claimants int     // shapers that have any
	phase     float64 // of scatter
}

const never = time.Duration(math.MaxInt64)

// NewScheduler returns a scheduler whose queued datagrams count against memory. A
// program with an event loop saves CPU by having newAlarm ring there. With nil, it
// uses a Go timer.
func NewScheduler(memory *queue.Memory, newAlarm func(Waker) Alarm) *Scheduler {
	if newAlarm == nil {
		newAlarm = newTimerAlarm
	}
	return newScheduler(memory, clock{now: time.Now, newAlarm: newAlarm, spawn: func(f func()) { go f() }})
}

func newScheduler(memory *queue.Memory, c clock) *Scheduler {
	s := &Scheduler{memory: memory, clock: c, epoch: c.now(), armed: never, drained: -grain}
	s.alarm = c.newAlarm(wakerFunc(s.drain))
	return s
}

// lock returns the time, read under the lock so that it never goes back.
func (s *Scheduler) lock() time.Time {
	s.mu.Lock()
	return s.clock.now()
}

// unlock sets the alarm for whatever is left to do.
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
	if next < s.armed {
		s.armed = next
		s.alarm.Within(next - now.Sub(s.epoch))
	}
}

// fewNews is the most flows that are told on the alarm's own goroutine. More are
// worth one of their own, which holds up nothing and can use another core.
const fewNews = 16

// drain opens the gates whose time has come, serves their trees, and tells the flows.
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
	s.news, s.armed, s.lateness = nil, never, 0
	s.unlock(now)

	if len(news) > fewNews {
		s.clock.spawn(func() { tell(news) })
	} else {
		tell(news)
	}
}

func tell(news []flow) {
	for _, f := range news {
		f.deliver()
	}
}

// shut pauses what is below g until it is worth waking for size bytes of a lane.
func (s *Scheduler) shut(now time.Time, g *gate, lane queue.Lane, size int) {
	g.lease.starve(now)
	s.openings.Put(&g.opening, int64(g.plan(now, lane, size)))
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
