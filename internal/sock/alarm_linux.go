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

// A clock rings a poller's alarms, from one timerfd.
type clock struct {
	epoch time.Time
	due   []Waker // the poller's own

	mu     sync.Mutex
	timer  int // -1 once closed
	alarms minheap.Heap[*alarm]
	armed  atomic.Int64 // when the timer fires; written under mu
}

// What a clock is armed for, if not a time.
const (
	ringing = 0 // which ends in setting the timer
	unarmed = math.MaxInt64
)

type alarm struct {
	clock  *clock
	waker  Waker
	slot   minheap.Slot[*alarm]
	prompt bool
}

func (c *clock) init(p *poller) (err error) {
	c.epoch = time.Now()
	c.armed.Store(unarmed)
	if c.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	// Edge-triggered, it need not be read: setting it again clears it.
	if err = p.add(c.timer, c, unix.EPOLLIN|unix.EPOLLET); err != nil {
		closeFD(c.timer)
	}
	return err
}

func (c *clock) newAlarm(w Waker) *alarm {
	a := &alarm{clock: c, waker: w}
	a.slot.Value = a
	return a
}

func (c *clock) now() int64 { return int64(time.Since(c.epoch)) }

// catchUp rings the alarms that are overdue. The timer's own event waits behind
// those of all busy sockets, which can take longer than a bucket repays.
func (c *clock) catchUp() {
	if at := c.armed.Load(); at != unarmed && c.now()-at > int64(time.Millisecond) {
		c.ready(0)
	}
}

func (c *clock) ready(uint32) {
	c.mu.Lock()
	c.armed.Store(ringing)
	now := c.now()
	for first := c.alarms.Min(); first != nil && first.Key() <= now; first = c.alarms.Min() {
		c.alarms.Remove(first)
		c.due = append(c.due, first.Value.waker)
	}
	c.mu.Unlock()

	for _, w := range c.due {
		w.Wake()
	}
	clear(c.due)
	c.due = c.due[:0]

	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed.Store(unarmed)
	c.arm(c.now())
}

// A core that has slept for long takes a tenth of a millisecond or more to wake, above all a virtual one. So
// for a prompt alarm the timer fires that much early, and the short sleep that is left ends on time.
const (
	longSleep = int64(2 * time.Millisecond)
	headStart = int64(150 * time.Microsecond)
)

func (c *clock) arm(now int64) {
	first := c.alarms.Min()
	if first == nil || c.timer < 0 {
		return
	}
	at := first.Key()
	if first.Value.prompt && at-now > longSleep {
		at -= headStart
	}
	if at < c.armed.Load() {
		c.armed.Store(at)
		setTimer(c.timer, max(1, at-now)) // zero would unset it
	}
}

func (c *clock) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	closeFD(c.timer)
	c.timer = -1
}

func (a *alarm) Within(wait time.Duration)          { a.set(wait, false) }
func (a *alarm) WithinPrecisely(wait time.Duration) { a.set(wait, true) }

func (a *alarm) set(wait time.Duration, prompt bool) {
	c := a.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	if at := now + int64(max(0, wait)); !a.slot.InHeap() || at < a.slot.Key() {
		a.prompt = prompt
		c.alarms.Put(&a.slot, at)
		c.arm(now)
	}
}

func (a *alarm) Stop() {
	a.clock.mu.Lock()
	defer a.clock.mu.Unlock()
	a.clock.alarms.Remove(&a.slot)
}
