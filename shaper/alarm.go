package shaper

import "time"

// An Alarm is a one-shot timer that calls the [Waker] which it was created with.
type Alarm interface {
	// Within sets the alarm to fire once after wait, on another goroutine. While the alarm
	// is set, a scheduler calls Within again only to make the alarm fire earlier.
	Within(wait time.Duration)
}

type wakerFunc func()

func (f wakerFunc) Wake() { f() }

// A timerAlarm is an [Alarm] that uses a Go timer.
type timerAlarm struct{ timer *time.Timer }

func newTimerAlarm(w Waker) Alarm {
	timer := time.AfterFunc(never, w.Wake)
	timer.Stop()
	return timerAlarm{timer}
}

func (a timerAlarm) Within(wait time.Duration) { a.timer.Reset(wait) }
