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
	// an answer before its connection is closed to make room.
	requestTimeout = 250 * time.Millisecond
	answerTimeout  = time.Second
	// floodTimeout replaces requestTimeout while connections are closed all the time. It
	// lets 32 slots work through a full listen backlog of 4096 in under two seconds.
	floodTimeout = 10 * time.Millisecond
	// floodEnd is the time without an eviction that ends a flood.
	floodEnd = time.Second
)

// A Limiter bounds the connections of all the HTTP servers of a process together. When
// it is full, a connection whose client keeps the server waiting is closed to make room,
// so silent, slow and idle clients lock nobody out. A request that is being handled is
// never interrupted. A Limiter is safe for concurrent use.
type Limiter struct {
	limit int
	// turn is held by the listener that waits for a slot, so that listeners take turns.
	turn     chan struct{}
	released chan struct{}

	mu           sync.Mutex
	open         []*conn
	evictions    int // since the last pause of floodEnd
	lastEviction time.Time
}

// NewLimiter returns a limiter whose connections fit in the 1/32 of the process's
// descriptors that the proxies leave in reserve.
func NewLimiter() *Limiter {
	return newLimiter(min(max(sock.DescriptorLimit()/32, minConnections), maxConnections))
}

func newLimiter(limit int) *Limiter {
	return &Limiter{limit: limit, turn: make(chan struct{}, 1), released: make(chan struct{}, 1)}
}

// admit waits until c has a slot. It reports false if cancel was closed first.
func (l *Limiter) admit(c *conn, cancel <-chan struct{}) bool {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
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

// crowded reports whether more than half of the slots are taken.
func (l *Limiter) crowded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open) > l.limit/2
}

// pickForEviction returns the connection to close, or nil if none has had its time yet.
// It is the oldest of those that wait for a request or of those whose answer is unread,
// whichever are more. So silent connections never cut off one long download, and clients
// that do not read never cut off one new connection.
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
	if writer, writing := l.oldestIn(writingAnswer); writing > reading+aboutToRead {
		oldest, timeout = writer, answerTimeout
	}
	if oldest == nil || now.Sub(oldest.since) < timeout {
		return nil
	}
	l.evictions++
	l.lastEviction = now
	return oldest
}

// oldestIn returns the connection that has been in a phase the longest, and how many
// are in that phase.
func (l *Limiter) oldestIn(p phase) (oldest *conn, count int) {
	for _, c := range l.open {
		if c.phase != p {
			continue
		}
		count++
		if oldest == nil || c.since.Before(oldest.since) {
			oldest = c
		}
	}
	return oldest, count
}

// A limitedListener gives each connection a slot before it returns it.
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
	c := &conn{Conn: accepted, limiter: l.limiter}
	if !l.limiter.admit(c, l.closed) {
		_ = accepted.Close() // it is open
		return nil, net.ErrClosed
	}
	return c, nil
}

func (l *limitedListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return l.Listener.Close()
}
