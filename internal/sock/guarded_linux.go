package sock

import (
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// guarded is a descriptor on a poller that any goroutine may use or close. Its events
// are level-triggered, so it takes one batch at a time, in turn with other sockets.
type guarded struct {
	poller *poller
	// life is held for reading around each use of fd, so that the number is not
	// closed and given to another socket meanwhile.
	life sync.RWMutex
	fd   int // -1 once closed
}

// use calls f with the descriptor, unless it is closed.
func (g *guarded) use(f func(fd int)) {
	g.life.RLock()
	defer g.life.RUnlock()
	if g.fd >= 0 {
		f(g.fd)
	}
}

func (g *guarded) start(w watcher) error {
	err := net.ErrClosed
	g.use(func(fd int) { err = g.poller.add(fd, w, unix.EPOLLIN) })
	return err
}

// watch turns its events on or off.
func (g *guarded) watch(events uint32) { g.use(func(fd int) { g.poller.change(fd, events) }) }

func (g *guarded) Close() {
	g.life.Lock()
	defer g.life.Unlock()
	if g.fd >= 0 {
		g.poller.drop(g.fd)
		g.fd = -1
	}
}
