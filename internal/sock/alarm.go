package sock

import (
	"sync"
	"time"
)

// An Alarm is a one-shot timer that notifies a [Waker]. On Linux it uses a timerfd and is as precise
// as the kernel, whereas a Go timer in an idle process can be a millisecond late. It is safe for
// concurrent use.
type Alarm interface {
	// Within sets the alarm to fire after wait, unless it is already set to fire sooner.
	Within(wait time.Duration)
	// WithinPrecisely is like Within, but may use an extra wake-up to fire closer to the deadline.
	WithinPrecisely(wait time.Duration)
	// Stop cancels the alarm. A notification that is already in progress still completes.
	Stop()
}

// A portableAlarm implements [Alarm] with a Go timer.
type portableAlarm struct {
	waker    Waker
	mu       sync.Mutex
	timer    *time.Timer
	deadline time.Time // It is zero while the alarm is not set.
}

func (a *portableAlarm) Within(wait time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	deadline := time.Now().Add(wait)
	if !a.deadline.IsZero() && !deadline.Before(a.deadline) {
		return
	}
	a.deadline = deadline
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.fire)
	} else {
		a.timer.Reset(wait)
	}
}

func (a *portableAlarm) WithinPrecisely(wait time.Duration) { a.Within(wait) }

func (a *portableAlarm) fire() {
	a.Stop()
	a.waker.Wake()
}

func (a *portableAlarm) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deadline = time.Time{}
	if a.timer != nil {
		a.timer.Stop()
	}
}
