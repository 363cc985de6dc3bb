package shaper

import (
	"math"
	"runtime"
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

	// dirty are the nodes below which something may have become free to go. Unlocking
	// serves their trees, so no change can leave a flow waiting without a timer.
	dirty []*node
	turns int // served since the lock was taken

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
	s.turns = 0
	return s.clock.now()
}

// unlock serves the dirty trees, and sets the alarm for whatever is left to do.
func (s *Scheduler) unlock(now time.Time) {
	defer s.mu.Unlock()
	s.serveDirty(now)
	var next time.Duration
	if len(s.news) == 0 && len(s.dirty) == 0 {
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

// These bound the work that is done in one hold of the lock, to about a millisecond.
const (
	maxTurns = 1024 // of flows that are served
	maxBatch = 256  // of clients or flows that a sweep visits
)

// serveDirty serves the trees that have changed, as far as maxTurns allows.
func (s *Scheduler) serveDirty(now time.Time) {
	done := 0
	for ; done < len(s.dirty) && s.turns < maxTurns; done++ {
		n := s.dirty[done]
		n.dirty = false
		n.root().serve(now)
	}
	s.dirty = slices.Delete(s.dirty, 0, done)
}

// A sweep holds the scheduler's lock for a walk over many clients or flows, and lets
// traffic through between batches of them.
type sweep struct {
	sched   *Scheduler
	now     time.Time
	visited int
}

func (s *Scheduler) beginSweep() *sweep { return &sweep{sched: s, now: s.lock()} }

// step counts one visit. It may release the lock for a moment.
func (w *sweep) step() {
	if w.visited++; w.visited%maxBatch == 0 {
		w.end()
		runtime.Gosched() // otherwise this goroutine would win the lock again at once
		w.now = w.sched.lock()
	}
}

func (w *sweep) end() { w.sched.unlock(w.now) }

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
	for first := s.openings.Min(); first != nil && first.Key() <= int64(s.drained); first = s.openings.Min() {
		s.open(now, first.Value)
	}
	s.serveDirty(now)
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

// open lets a shut gate's waiters take turns again.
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
