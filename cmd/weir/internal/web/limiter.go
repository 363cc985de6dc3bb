package web

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/sock"
)

const (
	minConnections, maxConnections = 4, 32

	// When all slots are taken, a client may take this long to send a request or to read
	// a response before its connection is evicted.
	requestTimeout  = 250 * time.Millisecond
	responseTimeout = time.Second
	// floodTimeout replaces requestTimeout during a flood, which begins after as many
	// evictions as there are slots. It lets 32 slots work through a full listen
	// backlog of 4096 in under two seconds.
	floodTimeout = 10 * time.Millisecond
	// floodEnd is the time without an eviction that ends a flood.
	floodEnd = time.Second
)

// A Limiter is the connection limit that all HTTP servers of a process share. When every
// slot is taken, it evicts a connection whose client keeps the server waiting, so that
// silent, slow and idle clients lock nobody out. A request that is being handled is
// never interrupted. A Limiter is safe for concurrent use.
type Limiter struct {
	limit int
	// admitting is a lock that one listener holds while it waits for a slot. Waiters get it in
	// FIFO order, so a flooded listener cannot starve the others.
	admitting chan struct{}
	// released wakes that listener when a slot becomes free.
	released chan struct{}

	// mu guards the fields below, and the state of each conn. Lock order: admitting, then mu.
	mu           sync.Mutex
	open         []*conn
	evictions    int // The count restarts after floodEnd without an eviction.
	lastEviction time.Time
}

// NewLimiter returns a limiter whose connections fit in the 1/32 of the process's
// descriptors that the proxies leave in reserve.
func NewLimiter() *Limiter {
	return newLimiter(min(max(sock.DescriptorLimit()/32, minConnections), maxConnections))
}

func newLimiter(limit int) *Limiter {
	return &Limiter{limit: limit, admitting: make(chan struct{}, 1), released: make(chan struct{}, 1)}
}

// admit waits until c has a slot. It reports false if cancel was closed first.
func (l *Limiter) admit(c *conn, cancel <-chan struct{}) bool {
	select {
	case l.admitting <- struct{}{}:
		defer func() { <-l.admitting }()
	case <-cancel:
		return false
	}
	for !l.takeSlot(c) {
		if slowest := l.pickForEviction(); slowest != nil {
			slowest.evict()
			continue
		}
		select {
		case <-l.released:
		case <-time.After(floodTimeout / 2):
		case <-cancel:
			return false
		}
	}
	return true
}

func (l *Limiter) takeSlot(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) == l.limit {
		return false
	}
	l.open = append(l.open, c)
	return true
}

func (l *Limiter) release(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(other *conn) bool { return other == c })
	select {
	case l.released <- struct{}{}:
	default:
	}
}

// overHalfFull reports whether more than half of the slots are taken.
func (l *Limiter) overHalfFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open) > l.limit/2
}

// pickForEviction returns the connection to evict, or nil if no candidate has timed out yet.
//
// There are two groups of slow clients: clients that have not sent their request, and clients
// that have not read their response. The candidate is the oldest connection of the larger
// group. So a flood of silent connections never evicts a single long download, and a flood of
// clients that do not read never evicts a single new connection.
func (l *Limiter) pickForEviction() *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Sub(l.lastEviction) > floodEnd {
		l.evictions = 0
	}
	timeout := requestTimeout
	if l.evictions >= l.limit {
		timeout = floodTimeout
	}
	oldest, reading := l.oldestIn(readingRequest)
	_, aboutToRead := l.oldestIn(starting)
	if writer, writing := l.oldestIn(writingResponse); writing > reading+aboutToRead {
		oldest, timeout = writer, responseTimeout
	}
	if oldest == nil || now.Sub(oldest.since) < timeout {
		return nil
	}
	l.evictions++
	l.lastEviction = now
	return oldest
}

// oldestIn returns the connection that has been in a state the longest, and how many
// are in that state. The caller holds l.mu.
func (l *Limiter) oldestIn(state connState) (oldest *conn, count int) {
	for _, c := range l.open {
		if c.state != state {
			continue
		}
		count++
		if oldest == nil || c.since.Before(oldest.since) {
			oldest = c
		}
	}
	return oldest, count
}

// A limitedListener gives each connection a slot before Accept returns it.
type limitedListener struct {
	net.Listener
	limiter *Limiter
	closed  chan struct{}
	once    sync.Once
}

func (l *limitedListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	at, isTCP := l.Addr().(*net.TCPAddr)
	c := &conn{Conn: accepted, limiter: l.limiter, onLoopback: isTCP && at.IP.IsLoopback()}
	if !l.limiter.admit(c, l.closed) {
		_ = accepted.Close()
		return nil, net.ErrClosed
	}
	return c, nil
}

func (l *limitedListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return l.Listener.Close()
}
