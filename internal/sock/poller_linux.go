package sock

import (
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// A watcher is told a descriptor's events, on its poller's goroutine. They may
// be left over from an earlier socket with the same number.
type watcher interface{ ready(events uint32) }

// A poller is an epoll instance, and the goroutine that handles its events.
type poller struct {
	fd    int
	file  *os.File // the same, as Go's poller knows it
	done  chan struct{}
	clock clock

	mu       sync.Mutex
	watchers map[int32]watcher

	// The goroutine's own.
	gatherer gatherer
	inbox    *inbox
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true) // which has os.NewFile poll it
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), done: make(chan struct{}), watchers: make(map[int32]watcher)}
	if err := p.clock.init(p); err != nil {
		_ = p.file.Close()
		return nil, err
	}
	p.gatherer.alarm = p.clock.newAlarm(&p.gatherer)
	go p.run()
	return p, nil
}

func (p *poller) run() {
	defer close(p.done)
	events := make([]unix.EpollEvent, 128)
	raw, _ := p.file.SyscallConn()    // fails only for a nil file
	_ = raw.Read(func(uintptr) bool { // ends with the file
		for rounds := 1; ; rounds++ {
			n := epollEvents(p.fd, events)
			if n == 0 {
				return false
			}
			for _, e := range events[:n] {
				p.mu.Lock()
				w := p.watchers[e.Fd]
				p.mu.Unlock()
				if w != nil {
					w.ready(e.Events)
				}
				p.clock.catchUp()
			}
			if rounds%busyRounds == 0 {
				letOthersRun()
			}
		}
	})
}

// busyRounds is how long a poller keeps its thread while events keep coming.
const busyRounds = 32

// letOthersRun gives timers and Go's own poller their turn. Raw system calls
// leave the runtime's monitor asleep, and then nothing would preempt pollers
// that are busy on every thread; one ordinary call wakes it.
func letOthersRun() {
	_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0)
	runtime.Gosched()
}

func (p *poller) add(fd int, w watcher, events uint32) error {
	p.mu.Lock()
	p.watchers[int32(fd)] = w
	p.mu.Unlock()
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

// change replaces the events that are reported, and reports those that hold now.
func (p *poller) change(fd int, events uint32) {
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}) // fd is known to be in
}

// drop stops watching fd, and closes it. Closing alone would not do while a
// child process that is being started has a copy.
func (p *poller) drop(fd int) {
	p.remove(fd)
	closeFD(fd)
}

// remove stops watching fd.
func (p *poller) remove(fd int) {
	p.mu.Lock()
	delete(p.watchers, int32(fd))
	p.mu.Unlock()
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) // it may never have been added
}

func (p *poller) close() {
	_ = p.file.Close()
	<-p.done
	p.clock.close()
}
