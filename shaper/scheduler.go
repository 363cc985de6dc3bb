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

// DefaultMemory is the most bytes of datagrams that can wait in a shaper made by [New].
const DefaultMemory = 1 << 30

const (
	// These two limits keep the work done in one hold of the lock to about a millisecond.
	maxServedPerLock  = 1024 // items that are served
	maxVisitedPerLock = 256  // clients or flows that a sweep visits

	// maxInlineNotify is the longest ready list that is notified on the alarm's goroutine.
	// A longer list gets a goroutine of its own, which can use another core.
	maxInlineNotify = 16

	never = time.Duration(math.MaxInt64)
)

// A Scheduler serves the queues of any number of shapers, with one lock and one alarm.
// While no data waits, it has no goroutine and no running timer, so it needs no closing.
type Scheduler struct {
	memory *queue.Memory
	epoch  time.Time // Points in time that have the type Duration are measured from epoch.
	// Tests replace these two functions with a simulation.
	now   func() time.Time
	spawn func(func()) // starts a goroutine

	// mu guards the fields below, and every node, bucket, pool and lease of the scheduler.
	//
	// Lock order: Flow.sendMu, Reader.mu and Writer.mu each come before mu. The only
	// callback that runs while mu is held is [Alarm.Within]. A [Waker] or a [Sink] is
	// always called without mu.
	mu sync.Mutex

	timers       minheap.Heap[*bucket] // the throttled buckets, by the end of their wait
	alarm        Alarm
	alarmAt      time.Duration // when the alarm will fire, or never
	lastDispatch time.Duration
	lateness     time.Duration // how late the current dispatch is, beyond timerResolution

	// dirty lists the trees in which waiting data may have become able to pass. unlock
	// serves those trees, so that no change leaves data waiting without a timer.
	dirty   []*node
	served  int       // the number of items served since mu was locked
	granted []*Stream // the streams that the current serveTree has granted bytes to
	ready   []flow    // the ready list: flows that the next dispatch must notify

	sequence        int64   // the number of items ever queued, which orders them under FIFO
	claims          int     // the number of waiting streams
	claimingShapers int     // the number of shapers that have a waiting stream
	spread          float64 // the state of nextSpread
}

// NewScheduler returns a scheduler whose queued datagrams count against memory. A program
// with an event loop can save CPU time by passing a newAlarm whose alarms fire in that
// loop. If newAlarm is nil, the scheduler uses a Go timer.
func NewScheduler(memory *queue.Memory, newAlarm func(Waker) Alarm) *Scheduler {
	if newAlarm == nil {
		newAlarm = newTimerAlarm
	}
	s := &Scheduler{
		memory: memory, epoch: time.Now(), now: time.Now, spawn: func(f func()) { go f() },
		alarmAt: never, lastDispatch: -timerResolution,
	}
	s.alarm = newAlarm(wakerFunc(s.dispatch))
	return s
}

func newDefaultScheduler() *Scheduler { return NewScheduler(queue.NewMemory(DefaultMemory), nil) }

// elapsed returns the time from the scheduler's epoch to now.
func (s *Scheduler) elapsed(now time.Time) time.Duration { return now.Sub(s.epoch) }

// lock locks the scheduler and returns the current time. The clock is read under the lock
// so that the times which reach a bucket never decrease.
func (s *Scheduler) lock() time.Time {
	s.mu.Lock()
	s.served = 0
	return s.now()
}

// unlock serves the dirty trees, sets the alarm for the remaining work, and unlocks the
// scheduler. Code that cannot have made any data able to pass may call mu.Unlock instead.
func (s *Scheduler) unlock(now time.Time) {
	defer s.mu.Unlock()
	s.serveDirty(now)
	var next time.Duration // Zero is in the past, which makes the alarm fire at once.
	if len(s.ready) == 0 && len(s.dirty) == 0 {
		first := s.timers.Min()
		if first == nil {
			return
		}
		next = max(time.Duration(first.Key()), s.lastDispatch+timerResolution)
	}
	if next < s.alarmAt {
		s.alarmAt = next
		s.alarm.Within(next - s.elapsed(now))
	}
}

// serveDirty serves the dirty trees, until maxServedPerLock is reached.
func (s *Scheduler) serveDirty(now time.Time) {
	done := 0
	for ; done < len(s.dirty) && s.served < maxServedPerLock; done++ {
		n := s.dirty[done]
		n.dirty = false
		n.serveTree(now)
	}
	s.dirty = slices.Delete(s.dirty, 0, done)
}

// dispatch runs when the alarm fires. It unthrottles the buckets whose wait has ended,
// serves their trees, and then notifies the flows on the ready list without the lock.
func (s *Scheduler) dispatch() {
	now := s.lock()
	s.lastDispatch = s.elapsed(now)
	if first := s.timers.Min(); first != nil {
		s.lateness = min(s.lastDispatch-time.Duration(first.Key())-timerResolution, maxLateness)
	}

	// All due buckets are unthrottled before any data is served. Otherwise the flows below
	// the first bucket would overtake flows that fair queueing puts ahead of them.
	for first := s.timers.Min(); first != nil && first.Key() <= int64(s.lastDispatch); first = s.timers.Min() {
		first.Value.unthrottle(now)
	}
	s.serveDirty(now)
	ready := s.ready
	s.ready, s.alarmAt, s.lateness = nil, never, 0
	s.unlock(now)

	if len(ready) > maxInlineNotify {
		s.spawn(func() { notifyAll(ready) })
	} else {
		notifyAll(ready)
	}
}

func notifyAll(ready []flow) {
	for _, f := range ready {
		f.notify()
	}
}

// skipNotify removes f from the end of the ready list, if f is there. Claim and Offer use
// skipNotify because they hand over the flow's result themselves.
func (s *Scheduler) skipNotify(f flow) {
	if last := len(s.ready) - 1; last >= 0 && s.ready[last] == f {
		s.ready = slices.Delete(s.ready, last, last+1)
	}
}

// A sweep holds the scheduler's lock during a loop over many clients or flows. It
// releases the lock at intervals, so that traffic is not held up.
type sweep struct {
	sched   *Scheduler
	now     time.Time
	visited int
}

func (s *Scheduler) beginSweep() *sweep { return &sweep{sched: s, now: s.lock()} }

// step counts one iteration of the loop. It may release the lock briefly and update now.
func (w *sweep) step() {
	w.visited++
	if w.visited%maxVisitedPerLock == 0 {
		w.end()
		runtime.Gosched() // Otherwise this goroutine would take the lock again at once.
		w.now = w.sched.lock()
	}
}

func (w *sweep) end() { w.sched.unlock(w.now) }
