package sock

import (
	"sync"
	"time"
)

// An Alarm wakes its waker once after each time that it is set. On Linux it is
// as exact as the kernel, where a Go timer in an idle process takes up to a
// millisecond. It is safe for concurrent use.
type Alarm interface {
	// Within has it ring after wait, unless it is set to ring sooner.
	Within(wait time.Duration)
	// WithinPrecisely is like Within, and may spend a second wake-up on being less late.
	WithinPrecisely(wait time.Duration)
	// Stop unsets it. A ring that has begun goes on.
	Stop()
}

type portableAlarm struct {
	waker Waker
	mu    sync.Mutex
	timer *time.Timer
	at    time.Time // zero while it is not set
}

func (a *portableAlarm) Within(wait time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := time.Now().Add(wait)
	if !a.at.IsZero() && !at.Before(a.at) {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.ring)
	} else {
		a.timer.Reset(wait)
	}
}

func (a *portableAlarm) WithinPrecisely(wait time.Duration) { a.Within(wait) }

func (a *portableAlarm) ring() {
	a.Stop()
	a.waker.Wake()
}

func (a *portableAlarm) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = (time.Time{})
	if a.timer != nil {
		a.timer.Stop()
	}
}
