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
	// failurePollInterval is how often a stream with no read in progress checks for a reset.
	failurePollInterval = 500 * time.Millisecond
	// pollAfterWrite is how soon a stream checks for a reset after writing to a peer that has sent a
	// FIN. If that peer has closed its socket, it answers the write with a reset.
	pollAfterWrite = 10 * time.Millisecond
)

// A portableStream implements [Stream] on a blocking socket. Each read and each write runs on a
// short-lived goroutine, with one buffer in each direction.
type portableStream struct {
	network *portableNetwork
	socket  socket
	waker   Waker
	alarm   portableAlarm

	// Lock order: readMu, then errorMu, then mu.

	// readMu is held while reading and storing the bytes read, to keep the bytes in order.
	readMu sync.Mutex
	// errorMu is held during a write or a poll, until its error has been recorded. The kernel reports
	// a reset only once, so a concurrent read sees what looks like a clean end. That read waits for
	// errorMu before it trusts the end.
	errorMu sync.Mutex

	// mu guards the remaining fields.
	mu      sync.Mutex
	in      []*buffer.Buffer // Received data. Only readToFIN queues more than one buffer.
	taken   int              // The number of bytes of in[0] that have been consumed.
	reading bool
	writing bool
	ended   bool
	sawFIN  bool // Reading reached the peer's FIN before any failure.
	closed  bool
	failure Failure
	poll    *time.Timer
}

func newPortableStream(n *portableNetwork, s socket, failure Failure, waker Waker) *portableStream {
	return &portableStream{network: n, socket: s, failure: failure, waker: waker, alarm: portableAlarm{waker: waker}}
}

// unread returns the unconsumed part of the first buffer. s.mu must be held.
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

// readMore starts a read if no data is buffered and no read is in progress. s.mu must be held.
func (s *portableStream) readMore() {
	if len(s.in) == 0 && !s.ended && !s.reading {
		s.reading = true
		s.network.workers.Go(s.read)
	}
}

func (s *portableStream) read() {
	s.readMu.Lock()
	if err := s.socket.awaitReadable(); err != nil {
		s.endWith(err)
	} else {
		s.receive(buffer.AllocOrMin(s.network.memory, buffer.DefaultSize))
	}
	s.readMu.Unlock()

	s.mu.Lock()
	s.reading = false
	s.pollAfter(failurePollInterval)
	s.mu.Unlock()
	s.waker.Wake()
}

// receive reads once into the buffer, and takes ownership of the buffer. It reports whether more data
// may follow. s.readMu must be held.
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

// endWith records the error that ended reading, which is io.EOF for an apparently clean end.
func (s *portableStream) endWith(err error) {
	if !errors.Is(err, io.EOF) {
		s.fail(max(failureOf(err), Aborted))
	} else if s.socket.disconnected() {
		// A concurrent write may have consumed the socket's error, so wait until that write has
		// recorded it. The wait is short, because a write cannot block on a dead connection.
		s.errorMu.Lock()
		defer s.errorMu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.sawFIN = s.sawFIN || s.failure == NoError
}

// readToFIN buffers all remaining data once the peer's FIN has arrived, as far as the memory budget
// allows. It runs before each write, because a peer that has closed its socket answers a write with a
// reset. After that reset, Windows would discard the unread data, and macOS would report the complete
// data as truncated.
func (s *portableStream) readToFIN() {
	s.mu.Lock()
	ended := s.ended
	s.mu.Unlock()
	if ended || !s.socket.finAtRisk() {
		return
	}
	s.readMu.Lock()
	defer s.readMu.Unlock()
	for {
		if in := buffer.Alloc(s.network.memory, buffer.DefaultSize); in == nil || !s.receive(in) {
			return
		}
	}
}

// pollAfter schedules pollFailure, unless the stream is closed or has failed. s.mu must be held.
func (s *portableStream) pollAfter(wait time.Duration) {
	switch {
	case s.closed || s.failure != NoError:
	case s.poll == nil:
		s.poll = time.AfterFunc(wait, s.pollFailure)
	default:
		s.poll.Reset(wait)
	}
}

// pollFailure checks SO_ERROR, to detect a reset while no read is in progress.
func (s *portableStream) pollFailure() {
	var err error
	if s.errorMu.TryLock() { // If a write holds the lock, that write will detect the reset.
		if err = s.socket.pendingError(); err != nil {
			s.fail(failureOf(err))
		}
		s.errorMu.Unlock()
	}
	s.mu.Lock()
	if !s.reading {
		s.pollAfter(failurePollInterval)
	}
	s.mu.Unlock()
	if err != nil {
		s.waker.Wake()
	}
}

// fail records a failure. After the peer's FIN has been read, every failure counts as BrokenPipe.
// Otherwise the more severe failure wins, because a write also gets EPIPE when a read has already
// consumed the real error.
func (s *portableStream) fail(f Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sawFIN {
		f = BrokenPipe
	}
	s.failure = max(s.failure, f)
}

// PauseReadEvents does nothing, because the stream does not read again until its buffer is consumed.
func (s *portableStream) PauseReadEvents() {}

func (s *portableStream) Peek(p []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copy(p, s.unread())
}

func (s *portableStream) Discard(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken += n
	if len(s.in) > 0 && len(s.unread()) == 0 {
		s.in[0].Put()
		s.in, s.taken = slices.Delete(s.in, 0, 1), 0
		s.readMore()
	}
}

func (s *portableStream) Writable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.writing && s.failure == NoError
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
	s.errorMu.Lock()
	if _, err := s.socket.Write(out.Bytes); err != nil {
		s.fail(failureOf(err))
	}
	s.errorMu.Unlock()
	out.Put()

	s.mu.Lock()
	s.writing = false
	if s.ended {
		s.pollAfter(pollAfterWrite)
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
func (s *portableStream) Unacked() int                  { return s.socket.unacked() }

func (s *portableStream) Failure() Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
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
