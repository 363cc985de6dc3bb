package sock

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

type callback func()

func (f callback) ready(uint32) { f() }
func (f callback) Wake()        { f() }

func TestAnAlarmDoesNotWaitForARoundOfBusySockets(t *testing.T) {
	p, err := newPoller()
	must(t, err)
	defer p.close()
	var all sync.WaitGroup
	once := func(f func()) {
		fd, err := unix.Eventfd(1, unix.EFD_CLOEXEC)
		must(t, err)
		all.Add(1)
		must(t, p.add(fd, callback(func() {
			defer all.Done()
			p.drop(fd)
			f()
		}), unix.EPOLLIN))
	}

	// The poller is held until the others are ready, which puts them in one round.
	held, release := make(chan struct{}), make(chan struct{})
	once(func() { close(held); <-release })
	<-held
	var served, servedAtRing atomic.Int32
	alarm := p.clock.newAlarm(callback(func() { servedAtRing.CompareAndSwap(0, served.Load()) }))
	for range 20 {
		once(func() {
			served.Add(1)
			alarm.Within(0)
			time.Sleep(2 * time.Millisecond)
		})
	}
	close(release)
	all.Wait()
	if n := servedAtRing.Load(); n != 1 {
		t.Errorf("it first rang after %d sockets, want 1", n)
	}
}

func TestAHeadStartNeverRingsAnAlarmEarly(t *testing.T) {
	p, err := newPoller()
	must(t, err)
	defer p.close()
	rang := make(chan time.Time)
	alarm := p.clock.newAlarm(callback(func() { rang <- time.Now() }))
	const wait = 2 * time.Duration(longSleep)
	for range 50 {
		set := time.Now()
		alarm.WithinPrecisely(wait)
		if after := (<-rang).Sub(set); after < wait {
			t.Fatalf("it rang after %v", after)
		}
	}
}
