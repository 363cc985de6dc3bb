package sock

import (
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/minheap"
)

// A timerHeap holds the alarms of one poller in deadline order, and fires them from a single timerfd.
// Its times are nanoseconds since epoch.
type timerHeap struct {
	epoch time.Time
	due   []Waker // Scratch space for handleEvents, which runs on the poller's goroutine.

	// mu guards the remaining fields. No other lock is taken and no waker is called while mu is held.
	mu     sync.Mutex
	fd     int // The timerfd, or -1 after close.
	alarms minheap.Heap[*alarm]
	armed  atomic.Int64 // The time at which the timerfd fires. It may be read without mu.
}

// These are the values of timerHeap.armed that are not times.
const (
	dispatching = 0 // handleEvents is notifying wakers, and will set the timerfd afterwards.
	unarmed     = math.MaxInt64
)

// An alarm implements [Alarm] as an entry in a [timerHeap].
type alarm struct {
	timers  *timerHeap
	waker   Waker
	entry   minheap.Slot[*alarm]
	precise bool
}

func (h *timerHeap) init(p *poller) (err error) {
	h.epoch = time.Now()
	h.armed.Store(unarmed)
	if h.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	// The timerfd is edge-triggered, so it never has to be read. Setting it again resets it.
	if err = p.add(h.fd, h, unix.EPOLLIN|unix.EPOLLET); err != nil {
		closeFD(h.fd)
	}
	return err
}

func (h *timerHeap) newAlarm(w Waker) *alarm {
	a := &alarm{timers: h, waker: w}
	a.entry.Value = a
	return a
}

func (h *timerHeap) now() int64 { return int64(time.Since(h.epoch)) }

// fireOverdue fires the due alarms if the timerfd's event is more than a millisecond late. That event
// queues behind the events of all busy sockets. Waiting for it could take longer than a token bucket
// can make up for, and the connection would fall below its rate.
func (h *timerHeap) fireOverdue() {
	if at := h.armed.Load(); at != unarmed && h.now()-at > int64(time.Millisecond) {
		h.handleEvents(0)
	}
}

// handleEvents fires the alarms that are due, and sets the timerfd for the next one.
func (h *timerHeap) handleEvents(uint32) {
	h.mu.Lock()
	h.armed.Store(dispatching)
	now := h.now()
	for first := h.alarms.Min(); first != nil && first.Key() <= now; first = h.alarms.Min() {
		h.alarms.Remove(first)
		h.due = append(h.due, first.Value.waker)
	}
	h.mu.Unlock()

	for _, w := range h.due {
		w.Wake()
	}
	clear(h.due)
	h.due = h.due[:0]

	h.mu.Lock()
	defer h.mu.Unlock()
	h.armed.Store(unarmed)
	h.arm(h.now())
}

// A CPU core, especially a virtual one, needs 0.1 ms or more to wake from a long sleep. So if a precise
// alarm is more than longSleep away, the timerfd fires headStart early and is then set again. The short
// sleep that remains ends on time.
const (
	longSleep = int64(2 * time.Millisecond)
	headStart = int64(150 * time.Microsecond)
)

// arm sets the timerfd for the earliest alarm, unless it is already set to fire sooner. h.mu must be
// held.
func (h *timerHeap) arm(now int64) {
	first := h.alarms.Min()
	if first == nil || h.fd < 0 {
		return
	}
	at := first.Key()
	if first.Value.precise && at-now > longSleep {
		at -= headStart
	}
	if at < h.armed.Load() {
		h.armed.Store(at)
		setTimer(h.fd, max(1, at-now)) // Zero would disarm the timerfd.
	}
}

func (h *timerHeap) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	closeFD(h.fd)
	h.fd = -1
}

func (a *alarm) Within(wait time.Duration)          { a.set(wait, false) }
func (a *alarm) WithinPrecisely(wait time.Duration) { a.set(wait, true) }

func (a *alarm) set(wait time.Duration, precise bool) {
	h := a.timers
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.now()
	if at := now + int64(max(0, wait)); !a.entry.InHeap() || at < a.entry.Key() {
		a.precise = precise
		h.alarms.Put(&a.entry, at)
		h.arm(now)
	}
}

func (a *alarm) Stop() {
	a.timers.mu.Lock()
	defer a.timers.mu.Unlock()
	a.timers.alarms.Remove(&a.entry)
}
