package sock

import (
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// An eventHandler receives the epoll events of a descriptor, on the poller's goroutine. An event may
// be spurious, because it can belong to a closed socket that had the same descriptor number.
type eventHandler interface{ handleEvents(events uint32) }

// A poller is an epoll instance and the goroutine that dispatches its events.
type poller struct {
	fd     int
	file   *os.File // Wraps fd, so that Go's poller can wait for the epoll instance.
	done   chan struct{}
	timers timerHeap

	// mu guards handlers. No other lock is taken and no handler is called while mu is held.
	mu       sync.Mutex
	handlers map[int32]eventHandler

	// Only the poller's goroutine uses the remaining fields.
	coalescer coalescer
	recvArgs  *recvmmsgArgs
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true) // os.NewFile registers only a non-blocking descriptor with Go's poller.
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), done: make(chan struct{}), handlers: make(map[int32]eventHandler)}
	if err := p.timers.init(p); err != nil {
		_ = p.file.Close()
		return nil, err
	}
	p.coalescer.alarm = p.timers.newAlarm(&p.coalescer)
	go p.run()
	return p, nil
}

// run dispatches events until the poller is closed.
func (p *poller) run() {
	defer close(p.done)
	events := make([]unix.EpollEvent, 128)
	raw, _ := p.file.SyscallConn() // SyscallConn fails only for a nil file.
	// Each time the function returns false, Read waits until the epoll instance has events and calls
	// the function again. Read returns when the file is closed.
	_ = raw.Read(func(uintptr) bool {
		for rounds := 1; ; rounds++ {
			n := epollEvents(p.fd, events)
			if n == 0 {
				return false
			}
			for _, e := range events[:n] {
				p.mu.Lock()
				h := p.handlers[e.Fd]
				p.mu.Unlock()
				if h != nil {
					h.handleEvents(e.Events)
				}
				p.timers.fireOverdue()
			}
			if rounds%busyRounds == 0 {
				yieldToRuntime()
			}
		}
	})
}

// busyRounds is the number of consecutive calls to epoll_pwait after which a busy poller yields.
const busyRounds = 32

// yieldToRuntime lets other goroutines, Go's timers and Go's own poller run. Raw system calls leave
// the runtime's monitor thread (sysmon) asleep, so nothing would preempt pollers that keep every
// thread busy. One ordinary system call wakes the monitor.
func yieldToRuntime() {
	_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0)
	runtime.Gosched()
}

// add registers fd, and has its events dispatched to h.
func (p *poller) add(fd int, h eventHandler, events uint32) error {
	p.mu.Lock()
	p.handlers[int32(fd)] = h
	p.mu.Unlock()
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

// modify replaces the events that fd is registered for. The kernel reports any of those events that
// are already true, even for an edge-triggered descriptor.
func (p *poller) modify(fd int, events uint32) {
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}) // The call cannot fail for a registered fd.
}

// remove unregisters fd, and must be called before fd is closed. Closing alone would leave the socket
// registered while a child process holds a copy of the descriptor between fork and exec.
func (p *poller) remove(fd int) {
	p.mu.Lock()
	delete(p.handlers, int32(fd))
	p.mu.Unlock()
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) // The call fails harmlessly if add failed.
}

func (p *poller) close() {
	_ = p.file.Close()
	<-p.done
	p.timers.close()
}
