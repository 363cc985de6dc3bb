package sock

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// spliceFrom is the size from which a pipe is cheaper than two copies.
const spliceFrom = 4 << 10

// unusual events say that a stream has more to it than its count of unread bytes.
const (
	unusual = unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLHUP
	reading = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLPRI
)

// A stream is a TCP socket on a poller. Its events are edge-triggered.
type stream struct {
	network *native
	poller  *poller
	waker   Waker
	fd      int
	// news are the events that have come since the call that they answer last
	// failed. The poller sets them, and the stream's user clears them.
	news atomic.Uint32

	watched uint32
	// unread is what is left of a small message. When that is taken, an event is sure
	// to announce any more, which saves asking.
	unread int32
	full   bool // the last write found no room
	// pacedInVain says that the peer is on this host, and that unpace has yet to be called.
	pacedInVain bool
	fault       Failure
	alarm       *alarm
	pipe        *pipe // holds what was forwarded to this stream and did not fit
}

func newStream(n *native, p *poller, c rawConn, waker Waker) (Stream, error) {
	n.pipes.join()
	s := &stream{network: n, poller: p, waker: waker, fd: c.fd, fault: c.fault, watched: reading, pacedInVain: c.remote.Addr().IsLoopback()}
	if err := p.add(s.fd, s, s.watched|unix.EPOLLET); err != nil {
		s.Close(false)
		return nil, err
	}
	return s, nil
}

func (s *stream) ready(events uint32) {
	if events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		events |= unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLHUP
	}
	s.news.Or(events)
	s.waker.Wake()
}

// heard reports and forgets an event.
func (s *stream) heard(event uint32) bool {
	return s.news.Load()&event != 0 && s.news.And(^event)&event != 0
}

func (s *stream) watch(events uint32) {
	if s.watched != events {
		s.watched = events
		s.poller.change(s.fd, events|unix.EPOLLET)
	}
}

// failed notes the first real error, and reports whether errno is one.
func (s *stream) failed(errno unix.Errno) bool {
	if errno == 0 || errno == unix.EAGAIN || errno == unix.EINTR {
		return false
	}
	if s.fault == NoError {
		s.fault = faultOf(errno)
	}
	return true
}

func (s *stream) Pending() (n int, ended bool) {
	errno := unix.EAGAIN
	if s.heard(unix.EPOLLIN) || s.unread > 0 {
		if n, errno = queued(uintptr(s.fd), unix.SIOCINQ), 0; n == 0 {
			// Only a read can tell the end from a pause.
			n, errno = recv(s.fd, nil, 1, unix.MSG_PEEK|unix.MSG_TRUNC)
		}
	}
	if errno != 0 && !s.failed(errno) {
		s.unread = 0
		s.watch(s.watched | reading)
		return 0, false
	}
	s.unread = 0
	if n > 0 && n < spliceFrom && s.watched&unix.EPOLLIN != 0 && s.news.Load()&unusual == 0 {
		s.unread = int32(n)
	} else {
		s.news.Or(unix.EPOLLIN)
	}
	return n, n == 0
}

func (s *stream) PauseReadEvents() { s.watch(s.watched &^ reading) }

func (s *stream) LimitWindow(window int)   { limitWindow(uintptr(s.fd), window) }
func (s *stream) RoundTrip() time.Duration { return roundTrip(uintptr(s.fd)) }

func (s *stream) Peek(p []byte) int {
	n, errno := recv(s.fd, p, len(p), unix.MSG_PEEK)
	s.failed(errno)
	return n
}

func (s *stream) Discard(n int) {
	_, _ = recv(s.fd, nil, n, unix.MSG_TRUNC)
	s.unread -= int32(n)
}

func (s *stream) Writable() bool {
	if s.full && s.heard(unix.EPOLLOUT) {
		s.full = false
		s.emptyPipe()
	}
	return !s.full && s.fault == NoError
}

// unpace is for a stream that turns out to carry bulk. Over loopback there is no
// congestion, and an algorithm that paces, such as BBR, only costs a timer for each
// segment. Reno does not pace, and any user may choose it.
func (s *stream) unpace() {
	if s.pacedInVain {
		s.pacedInVain = false
		setOption(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, [...]byte{'r', 'e', 'n', 'o'})
	}
}

func (s *stream) Write(p []byte) int {
	if len(p) >= spliceFrom {
		s.unpace()
	}
	n, errno := send(s.fd, p)
	s.wrote(n, errno)
	return n
}

// wrote notes the outcome of a write. Only one that took nothing makes the
// stream full: a short one may have met a signal, and then no event follows.
func (s *stream) wrote(n int, errno unix.Errno) {
	if !s.failed(errno) && n == 0 && errno != unix.EINTR {
		s.full = true
		s.watch(s.watched | unix.EPOLLOUT)
	}
}

func (s *stream) Forward(to Stream, n int) int {
	dst, isSocket := to.(*stream)
	if n < spliceFrom || !isSocket {
		return Copy(to, s, n)
	}
	p := s.network.pipes.get(n)
	if p == nil {
		return Copy(dst, s, n)
	}
	dst.unpace()
	moved, errno := splice(s.fd, p.in, p.reserved)
	s.failed(errno)
	p.held, dst.pipe = moved, p
	dst.emptyPipe()
	if moved == 0 {
		return Copy(dst, s, n) // splice stops at urgent data, and a read steps over it
	}
	return moved
}

func (s *stream) emptyPipe() {
	p := s.pipe
	if p == nil {
		return
	}
	for p.held > 0 && !s.full && s.fault == NoError {
		n, errno := splice(p.out, s.fd, p.held)
		p.held -= n
		s.wrote(n, errno)
	}
	if !s.full {
		s.pipe = nil
		s.network.pipes.put(p)
	}
}

// Yield counts on the stream's being writable, or becoming so.
func (s *stream) Yield() {
	s.watched |= unix.EPOLLOUT
	s.poller.change(s.fd, s.watched|unix.EPOLLET)
}

func (s *stream) Alarm() Alarm {
	if s.alarm == nil {
		s.alarm = s.poller.clock.newAlarm(s.waker)
	}
	return s.alarm
}

func (s *stream) Unacked() int { return unsent(uintptr(s.fd)) }

func (s *stream) Failure() Failure {
	if s.heard(unix.EPOLLERR) && s.fault == NoError {
		if err := pendingError(uintptr(s.fd)); err != nil {
			s.fault = faultOf(err)
		}
	}
	return s.fault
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
	if clean {
		setOption(s.fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{})
	}
	s.poller.drop(s.fd)
	s.network.pipes.leave()
}
