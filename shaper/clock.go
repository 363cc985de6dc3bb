package shaper

import "time"

// An Alarm wakes the [Waker] that it was made for.
type Alarm interface {
	// Within has it ring once after wait, on another goroutine. While it is set,
	// a scheduler only ever brings it forward.
	Within(wait time.Duration)
}

// A clock is a scheduler's source of time and of goroutines. Tests simulate both.
type clock struct {
	now      func() time.Time
	newAlarm func(Waker) Alarm
	spawn    func(func())
}

type wakerFunc func()

func (f wakerFunc) Wake() { f() }

// A timerAlarm is a Go timer. The scheduler's lock guards it.
type timerAlarm struct {
	waker Waker
	timer *time.Timer
}

func newTimerAlarm(w Waker) Alarm { return &timerAlarm{waker: w} }

func (a *timerAlarm) Within(wait time.Duration) {
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.waker.Wake)
	} else {
		a.timer.Reset(wait)
	}
}
