package sock

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// faultPoll is how often a stream that is not being read looks for a reset.
const faultPoll = 500 * time.Millisecond

// A portableStream reads and writes on goroutines, one buffer at a time.
type portableStream struct {
	network *portable
	conn    *net.TCPConn
	raw     syscall.RawConn
	waker   Waker
	alarm   portableAlarm

	// failing is held across a write or a poll and the noting of its error. The
	// kernel reports a reset just once, and a read then finds a clean end.
	failing sync.Mutex

	mu      sync.Mutex
	in      *buffer.Buffer
	unread  []byte // of in
	reading bool
	writing bool
	ended   bool
	closed  bool
	fault   Fault
	poll    *time.Timer
}

func giveBack(b **buffer.Buffer) {
	if *b != nil {
		(*b).Put()
		*b = nil
	}
}

func newPortableStream(n *portable, c *net.TCPConn, waker Waker) *portableStream {
	s := &portableStream{network: n, conn: c, waker: waker, alarm: portableAlarm{waker: waker}}
	s.raw, _ = c.SyscallConn() // fails only for the zero conn
	_ = s.raw.Control(limitUnsent)
	return s
}

func (s *portableStream) Pending() (int, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readMore()
	return len(s.unread), s.ended && len(s.unread) == 0
}

func (s *portableStream) readMore() {
	if len(s.unread) == 0 && !s.ended && !s.reading {
		s.reading = true
		s.network.workers.Go(s.read)
	}
}

func (s *portableStream) read() {
	var in *buffer.Buffer
	n, err := 0, awaitReadable(s.raw)
	if err == nil {
		in = buffer.Borrow(s.network.memory, buffer.Passing)
		n, err = s.conn.Read(in.Bytes)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.fail(Aborted)
	} else if err != nil && s.disconnected() {
		s.awaitVerdict()
	}

	s.mu.Lock()
	s.reading, s.ended = false, err != nil
	if n > 0 && !s.closed {
		s.in, s.unread = in, in.Bytes[:n]
	} else {
		giveBack(&in)
	}
	s.pollLater()
	s.mu.Unlock()
	s.waker.Wake()
}

// awaitVerdict returns once a write under way has noted its error. On a dead
// connection that is soon, since no write can block.
func (s *portableStream) awaitVerdict() {
	s.failing.Lock()
	defer s.failing.Unlock()
}

func (s *portableStream) disconnected() (gone bool) {
	_ = s.raw.Control(func(fd uintptr) { gone = disconnected(fd) }) // closed: nobody asks
	return gone
}

func (s *portableStream) pollLater() {
	switch {
	case s.closed || s.fault != Sound:
	case s.poll == nil:
		s.poll = time.AfterFunc(faultPoll, s.pollFault)
	default:
		s.poll.Reset(faultPoll)
	}
}

// pollFault stands in for the read that would notice a reset.
func (s *portableStream) pollFault() {
	var err error
	if s.failing.TryLock() { // or else a write will notice
		_ = s.raw.Control(func(fd uintptr) { err = pendingError(fd) }) // closed: nobody asks
		if err != nil {
			s.fail(faultOf(err))
		}
		s.failing.Unlock()
	}
	s.mu.Lock()
	if !s.reading {
		s.pollLater()
	}
	s.mu.Unlock()
	if err != nil {
		s.waker.Wake()
	}
}

// fail notes a fault. Aborted outranks Gone, which is also what a write finds
// after a read has taken the real error.
func (s *portableStream) fail(f Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = max(s.fault, f)
}

func (s *portableStream) Mute() {}

func (s *portableStream) Peek(p []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copy(p, s.unread)
}

func (s *portableStream) Discard(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unread = s.unread[n:]; len(s.unread) == 0 {
		s.unread = nil
		giveBack(&s.in)
		s.readMore()
	}
}

func (s *portableStream) Writable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.writing && s.fault == Sound
}

func (s *portableStream) Write(p []byte) int {
	if !s.Writable() {
		return 0
	}
	out := buffer.Borrow(s.network.memory, min(len(p), buffer.Passing))
	n := copy(out.Bytes, p)
	s.mu.Lock()
	s.writing = true
	s.mu.Unlock()
	s.network.workers.Go(func() { s.write(out) })
	return n
}

func (s *portableStream) write(out *buffer.Buffer) {
	s.failing.Lock()
	if _, err := s.conn.Write(out.Bytes); err != nil {
		s.fail(faultOf(err))
	}
	s.failing.Unlock()
	giveBack(&out)

	s.mu.Lock()
	s.writing = false
	s.mu.Unlock()
	s.waker.Wake()
}

func (s *portableStream) Forward(dst Stream, n int) int { return Copy(dst, s, n) }

func (s *portableStream) Yield() { s.network.workers.Go(s.waker.Wake) }

func (s *portableStream) Alarm() Alarm { return &s.alarm }

func (s *portableStream) Unsent() (n int) {
	_ = s.raw.Control(func(fd uintptr) { n = unsent(fd) }) // closed: nothing is unsent
	return n
}

func (s *portableStream) Fault() Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault
}

func (s *portableStream) CloseWrite() {
	_ = s.conn.CloseWrite() // fails only after a reset, which a read or a poll finds
}

func (s *portableStream) Close(clean bool) {
	s.alarm.Stop()
	s.mu.Lock()
	s.closed, s.ended, s.unread = true, true, nil
	giveBack(&s.in)
	if s.poll != nil {
		s.poll.Stop()
	}
	s.mu.Unlock()
	netConn{s.conn}.Close(clean)
}
