package sock

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// minSpliceSize is the size from which splicing through a pipe is cheaper than copying to user space
// and back. Smaller transfers count as small messages, and larger ones as bulk data.
const minSpliceSize = 4 << 10

const (
	// exceptionalEvents signal a FIN, urgent data or a hang-up, none of which shows in the count of
	// unread bytes.
	exceptionalEvents = unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLHUP
	// readEvents are the events that PauseReadEvents turns off.
	readEvents = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLPRI
)

// A stream implements [Stream] with a socket that is registered with a poller, edge-triggered.
type stream struct {
	network *nativeNetwork
	poller  *poller
	waker   Waker
	fd      int
	// readyEvents holds the epoll events that have not been acted on. The poller sets the bits, and
	// the goroutine that uses the stream clears them.
	readyEvents atomic.Uint32

	// interest holds the events that the socket is currently registered for.
	interest uint32
	// unread is the number of bytes left of a small message. Once they are consumed, any further data
	// is certain to raise a new event, so Pending can skip its system calls until then.
	unread int32
	// full is true from a write that found the send buffer full until the next EPOLLOUT.
	full bool
	// needsReno is true if the peer is on loopback and disablePacing has not run yet.
	needsReno bool
	failure   Failure
	alarm     *alarm
	// pipe holds data that was forwarded to this stream and did not fit in the send buffer.
	pipe *pipe
}

func newStream(n *nativeNetwork, p *poller, c rawConn, waker Waker) (Stream, error) {
	n.pipes.join()
	s := &stream{network: n, poller: p, waker: waker, fd: c.fd, failure: c.failure, interest: readEvents, needsReno: c.remote.Addr().IsLoopback()}
	if err := p.add(s.fd, s, s.interest|unix.EPOLLET); err != nil {
		s.Close(false)
		return nil, err
	}
	return s, nil
}

func (s *stream) handleEvents(events uint32) {
	if events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		events |= unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLHUP
	}
	s.readyEvents.Or(events)
	s.waker.Wake()
}

// takeEvent reports whether an event is in readyEvents, and clears it.
func (s *stream) takeEvent(event uint32) bool {
	return s.readyEvents.Load()&event != 0 && s.readyEvents.And(^event)&event != 0
}

func (s *stream) setInterest(events uint32) {
	if s.interest != events {
		s.interest = events
		s.poller.modify(s.fd, events|unix.EPOLLET)
	}
}

// recordError reports whether errno means that the connection has failed. It stores the first such
// failure.
func (s *stream) recordError(errno unix.Errno) bool {
	if errno == 0 || errno == unix.EAGAIN || errno == unix.EINTR {
		return false
	}
	if s.failure == NoError {
		s.failure = failureOf(errno)
	}
	return true
}

func (s *stream) Pending() (n int, ended bool) {
	errno := unix.EAGAIN
	if s.takeEvent(unix.EPOLLIN) || s.unread > 0 {
		n, errno = queueLength(uintptr(s.fd), unix.SIOCINQ), 0
		if n == 0 {
			// SIOCINQ returns zero both at the end of the stream and when no data has arrived yet.
			// Only recv can tell the two apart.
			n, errno = recv(s.fd, nil, 1, unix.MSG_PEEK|unix.MSG_TRUNC)
		}
	}
	s.unread = 0
	if errno != 0 && !s.recordError(errno) {
		s.setInterest(s.interest | readEvents)
		return 0, false
	}
	if n > 0 && n < minSpliceSize && s.interest&unix.EPOLLIN != 0 && s.readyEvents.Load()&exceptionalEvents == 0 {
		s.unread = int32(n)
	} else {
		// No new event is guaranteed, so the next call must query the socket again.
		s.readyEvents.Or(unix.EPOLLIN)
	}
	return n, n == 0
}

func (s *stream) PauseReadEvents() { s.setInterest(s.interest &^ readEvents) }

func (s *stream) LimitWindow(window int)   { limitWindow(uintptr(s.fd), window) }
func (s *stream) RoundTrip() time.Duration { return roundTrip(uintptr(s.fd)) }

func (s *stream) Peek(p []byte) int {
	n, errno := recv(s.fd, p, len(p), unix.MSG_PEEK)
	s.recordError(errno)
	return n
}

func (s *stream) Discard(n int) {
	// On a TCP socket, MSG_TRUNC discards the data without copying it.
	_, _ = recv(s.fd, nil, n, unix.MSG_TRUNC)
	s.unread -= int32(n)
}

func (s *stream) Writable() bool {
	if s.full && s.takeEvent(unix.EPOLLOUT) {
		s.full = false
		s.flushPipe()
	}
	return !s.full && s.failure == NoError
}

// disablePacing switches a loopback connection that carries bulk data to Reno congestion control.
// Loopback has no congestion, so an algorithm that paces, such as BBR, only costs a timer for each
// segment. Reno does not pace, and selecting it needs no privilege.
func (s *stream) disablePacing() {
	if s.needsReno {
		s.needsReno = false
		setOption(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, [...]byte{'r', 'e', 'n', 'o'})
	}
}

func (s *stream) Write(p []byte) int {
	if len(p) >= minSpliceSize {
		s.disablePacing()
	}
	n, errno := send(s.fd, p)
	s.recordWrite(n, errno)
	return n
}

// recordWrite records the result of a write. The stream counts as full only if the write accepted
// nothing. A short write may have been interrupted by a signal, and then no EPOLLOUT would follow.
func (s *stream) recordWrite(n int, errno unix.Errno) {
	if !s.recordError(errno) && n == 0 && errno != unix.EINTR {
		s.full = true
		s.setInterest(s.interest | unix.EPOLLOUT)
	}
}

// Forward splices bulk data through a pipe. It copies small messages, and also copies when no pipe is
// available.
func (s *stream) Forward(to Stream, n int) int {
	dst, isSocket := to.(*stream)
	if n < minSpliceSize || !isSocket {
		return Copy(to, s, n)
	}
	p := s.network.pipes.get(n)
	if p == nil {
		return Copy(dst, s, n)
	}
	dst.disablePacing()
	moved, errno := splice(s.fd, p.writeFD, p.reserved)
	s.recordError(errno)
	p.held, dst.pipe = moved, p
	dst.flushPipe()
	if moved == 0 {
		return Copy(dst, s, n) // splice stops at TCP urgent data, whereas recv skips it.
	}
	return moved
}

// flushPipe splices the data in the stream's pipe to the socket. It returns the pipe to the pool,
// unless the send buffer fills up first.
func (s *stream) flushPipe() {
	p := s.pipe
	if p == nil {
		return
	}
	for afterPartial := false; p.held > 0 && !s.full && s.failure == NoError; {
		n, errno := splice(p.readFD, s.fd, p.held)
		// One splice may send several times. If a later send meets a reset, splice returns the bytes
		// before it and the error is lost. The next call then gets EPIPE, as it would after a FIN.
		if errno == unix.EPIPE && afterPartial {
			errno = unix.ECONNRESET
		}
		afterPartial = afterPartial || n > 0
		p.held -= n
		s.recordWrite(n, errno)
	}
	if !s.full {
		s.pipe = nil
		s.network.pipes.put(p)
	}
}

// Yield re-arms EPOLLOUT. EPOLL_CTL_MOD reports the socket again if it is writable, and otherwise the
// event comes when the socket becomes writable.
func (s *stream) Yield() {
	s.interest |= unix.EPOLLOUT
	s.poller.modify(s.fd, s.interest|unix.EPOLLET)
}

func (s *stream) Alarm() Alarm {
	if s.alarm == nil {
		s.alarm = s.poller.timers.newAlarm(s.waker)
	}
	return s.alarm
}

func (s *stream) Unacked() int { return unacked(uintptr(s.fd)) }

func (s *stream) Failure() Failure {
	if s.takeEvent(unix.EPOLLERR) && s.failure == NoError {
		if err := pendingError(uintptr(s.fd)); err != nil {
			s.failure = failureOf(err)
		}
	}
	return s.failure
}

func (s *stream) CloseWrite() { closeWrite(s.fd) }

func (s *stream) Close(clean bool) {
	if s.alarm != nil {
		s.alarm.Stop()
	}
	if s.pipe != nil {
		s.network.pipes.put(s.pipe)
		s.pipe = nil
	}
	s.poller.remove(s.fd)
	rawConn{fd: s.fd}.Close(clean)
	s.network.pipes.leave()
}
