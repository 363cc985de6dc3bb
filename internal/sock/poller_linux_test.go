package sock

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

type callback func()

func (f callback) handleEvents(uint32) { f() }
func (f callback) Wake()               { f() }

func TestAlarmDoesNotWaitBehindBusySockets(t *testing.T) {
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
			p.remove(fd)
			closeFD(fd)
			f()
		}), unix.EPOLLIN))
	}

	// Block the poller until all the other descriptors are ready, so that one epoll_pwait call returns
	// them all.
	held, release := make(chan struct{}), make(chan struct{})
	once(func() { close(held); <-release })
	<-held
	var served, servedAtFiring atomic.Int32
	alarm := p.timers.newAlarm(callback(func() { servedAtFiring.CompareAndSwap(0, served.Load()) }))
	for range 20 {
		once(func() {
			served.Add(1)
			alarm.Within(0)
			time.Sleep(2 * time.Millisecond)
		})
	}
	close(release)
	all.Wait()
	if n := servedAtFiring.Load(); n != 1 {
		t.Errorf("the alarm first fired after %d sockets, want 1", n)
	}
}

func TestPreciseAlarmNeverFiresEarly(t *testing.T) {
	p, err := newPoller()
	must(t, err)
	defer p.close()
	fired := make(chan time.Time)
	alarm := p.timers.newAlarm(callback(func() { fired <- time.Now() }))
	const wait = 2 * time.Duration(longSleep)
	for range 50 {
		set := time.Now()
		alarm.WithinPrecisely(wait)
		if after := (<-fired).Sub(set); after < wait {
			t.Fatalf("the alarm fired after %v", after)
		}
	}
}
