package sock

import (
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// A sharedFD is a descriptor, registered with a poller, that any goroutine may use or close. Its
// events are level-triggered, so a handler can do a bounded amount of work for each event and leave
// the rest until the poller's other sockets have been served.
type sharedFD struct {
	poller *poller
	// mu is read-locked during each use of fd, so that the descriptor cannot be closed and its number
	// reused meanwhile. Lock order: mu, then poller.mu.
	mu sync.RWMutex
	fd int // It is -1 after Close.
}

// withFD calls f with the descriptor. It does nothing if the descriptor is closed.
func (s *sharedFD) withFD(f func(fd int)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.fd >= 0 {
		f(s.fd)
	}
}

// start registers the descriptor with the poller, for EPOLLIN.
func (s *sharedFD) start(h eventHandler) error {
	err := net.ErrClosed
	s.withFD(func(fd int) { err = s.poller.add(fd, h, unix.EPOLLIN) })
	return err
}

// setInterest replaces the events that the descriptor is registered for. Zero turns read events off.
func (s *sharedFD) setInterest(events uint32) { s.withFD(func(fd int) { s.poller.modify(fd, events) }) }

func (s *sharedFD) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd >= 0 {
		s.poller.remove(s.fd)
		closeFD(s.fd)
		s.fd = -1
	}
}
