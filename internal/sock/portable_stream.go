package sock

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/buffer"
)

const (
	// faultPoll is how often a stream that is not being read looks for a reset.
	faultPoll = 500 * time.Millisecond
	// resetAfterWrite is how soon it looks after writing to a peer that may have closed.
	resetAfterWrite = 10 * time.Millisecond
)

// A portableStream reads and writes on goroutines, one buffer at a time.
type portableStream struct {
	network *portable
	socket  socket
	waker   Waker
	alarm   portableAlarm

	// The locks are taken in this order.

	// receiving is held across a read and the storing of its bytes, to keep their order.
	receiving sync.Mutex
	// failing is held across a write or a poll and the noting of its error. The
	// kernel reports a reset just once, and a read then finds a clean end.
	failing sync.Mutex

	mu      sync.Mutex
	in      []*buffer.Buffer // more than one only after readToFIN
	taken   int              // of the first
	reading bool
	writing bool
	ended   bool
	sawFIN  bool // the stream was read to its end before any fault
	closed  bool
	fault   Failure
	poll    *time.Timer
}

func newPortableStream(n *portable, s socket, fault Failure, waker Waker) *portableStream {
	return &portableStream{network: n, socket: s, fault: fault, waker: waker, alarm: portableAlarm{waker: waker}}
}

func (s *portableStream) unread() []byte {
	if len(s.in) == 0 {
		return nil
	}
	return s.in[0].Bytes[s.taken:]
}

func (s *portableStream) Pending() (int, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readMore()
	return len(s.unread()), s.ended && len(s.in) == 0
}

func (s *portableStream) readMore() {
	if len(s.in) == 0 && !s.ended && !s.reading {
		s.reading = true
		s.network.workers.Go(s.read)
	}
}

func (s *portableStream) read() {
	s.receiving.Lock()
	if err := s.socket.awaitReadable(); err != nil {
		s.endWith(err)
	} else {
		s.receive(buffer.AllocOrMin(s.network.memory, buffer.DefaultSize))
	}
	s.receiving.Unlock()

	s.mu.Lock()
	s.reading = false
	s.pollAfter(faultPoll)
	s.mu.Unlock()
	s.waker.Wake()
}

// receive reads once into a buffer, which it takes over. It reports whether more may come.
func (s *portableStream) receive(in *buffer.Buffer) (more bool) {
	n, err := s.socket.Read(in.Bytes)
	s.mu.Lock()
	if n > 0 && !s.closed {
		in.Bytes = in.Bytes[:n]
		s.in = append(s.in, in)
	} else {
		in.Put()
	}
	s.mu.Unlock()
	if err != nil {
		s.endWith(err)
	}
	return err == nil
}

// endWith notes the error that reading has ended with.
func (s *portableStream) endWith(err error) {
	if !errors.Is(err, io.EOF) {
		s.fail(max(faultOf(err), Aborted))
	} else if s.socket.disconnected() {
		// A write under way may have taken the error. On a dead connection it cannot
		// block, so it soon notes that.
		s.failing.Lock()
		defer s.failing.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.sawFIN = true, s.sawFIN || s.fault == NoError
}

// readToFIN reads the rest of a stream whose FIN has arrived, as far as memory allows. It
// comes before a write, which a peer that has closed answers with a reset. Windows would
// then discard what is unread, and macOS would report the complete stream as cut.
func (s *portableStream) readToFIN() {
	s.mu.Lock()
	ended := s.ended
	s.mu.Unlock()
	if ended || !s.socket.finAtRisk() {
		return
	}
	s.receiving.Lock()
	defer s.receiving.Unlock()
	for {
		if in := buffer.Alloc(s.network.memory, buffer.DefaultSize); in == nil || !s.receive(in) {
			return
		}
	}
}

func (s *portableStream) pollAfter(wait time.Duration) {
	switch {
	case s.closed || s.fault != NoError:
	case s.poll == nil:
		s.poll = time.AfterFunc(wait, s.pollFault)
	default:
		s.poll.Reset(wait)
	}
}

// pollFault stands in for the read that would notice a reset.
func (s *portableStream) pollFault() {
	var err error
	if s.failing.TryLock() { // or else a write will notice
		if err = s.socket.pendingError(); err != nil {
			s.fail(faultOf(err))
		}
		s.failing.Unlock()
	}
	s.mu.Lock()
	if !s.reading {
		s.pollAfter(faultPoll)
	}
	s.mu.Unlock()
	if err != nil {
		s.waker.Wake()
	}
}

// fail notes a fault. A worse one outranks BrokenPipe, which is also what a write finds
// after a read has taken the real error.
func (s *portableStream) fail(f Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sawFIN {
		f = BrokenPipe
	}
	s.fault = max(s.fault, f)
}

func (s *portableStream) PauseReadEvents() {}

func (s *portableStream) Peek(p []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copy(p, s.unread())
}

func (s *portableStream) Discard(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken += n; len(s.in) > 0 && len(s.unread()) == 0 {
		s.in[0].Put()
		s.in, s.taken = slices.Delete(s.in, 0, 1), 0
		s.readMore()
	}
}

func (s *portableStream) Writable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.writing && s.fault == NoError
}

func (s *portableStream) Write(p []byte) int {
	if !s.Writable() {
		return 0
	}
	out := buffer.AllocOrMin(s.network.memory, min(len(p), buffer.DefaultSize))
	n := copy(out.Bytes, p)
	s.mu.Lock()
	s.writing = true
	s.mu.Unlock()
	s.network.workers.Go(func() { s.write(out) })
	return n
}

func (s *portableStream) write(out *buffer.Buffer) {
	s.readToFIN()
	s.failing.Lock()
	if _, err := s.socket.Write(out.Bytes); err != nil {
		s.fail(faultOf(err))
	}
	s.failing.Unlock()
	out.Put()

	s.mu.Lock()
	if s.writing = false; s.ended {
		s.pollAfter(resetAfterWrite)
	}
	s.mu.Unlock()
	s.waker.Wake()
}

func (s *portableStream) Forward(dst Stream, n int) int { return Copy(dst, s, n) }
func (s *portableStream) Yield()                        { s.network.workers.Go(s.waker.Wake) }
func (s *portableStream) Alarm() Alarm                  { return &s.alarm }
func (s *portableStream) LimitWindow(window int)        { s.socket.limitWindow(window) }
func (s *portableStream) RoundTrip() time.Duration      { return s.socket.roundTrip() }
func (s *portableStream) CloseWrite()                   { s.socket.closeWrite() }
func (s *portableStream) Unacked() int                  { return s.socket.unsent() }

func (s *portableStream) Failure() Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault
}

func (s *portableStream) Close(clean bool) {
	s.alarm.Stop()
	s.mu.Lock()
	for _, in := range s.in {
		in.Put()
	}
	s.closed, s.ended, s.in = true, true, nil
	if s.poll != nil {
		s.poll.Stop()
	}
	s.mu.Unlock()
	s.socket.Close(clean)
}
