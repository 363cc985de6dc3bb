package sock

import (
	"time"

	"github.com/weir/weir/internal/buffer"
)

// A Waker is told that a stream may have news. It is called with no lock held,
// at times for nothing, and perhaps after the stream is closed.
type Waker interface{ Wake() }

// A Failure is how a TCP connection has failed. Nothing can be written after one,
// but what had arrived before it can still be read.
type Failure uint8

const (
	// NoError is no fault.
	NoError Failure = iota
	// BrokenPipe means that the peer ended its stream in good order, and then closed.
	BrokenPipe
	// Aborted means that the peer's stream was cut short, even if reading it
	// seems to end cleanly.
	Aborted
	// TimedOut is like Aborted, where the peer has stopped answering.
	TimedOut
)

// Truncated reports whether the peer's stream may lack its end.
func (f Failure) Truncated() bool { return f >= Aborted }

// faultOf tells a reset after the peer's FIN, which Linux reports as EPIPE,
// from every other failure.
func faultOf(err error) Failure {
	switch {
	case brokenPipe.has(err):
		return BrokenPipe
	case unresponsive.has(err):
		return TimedOut
	default:
		return Aborted
	}
}

// A Source holds bytes that can be looked at before they are taken.
type Source interface {
	// Peek copies the next bytes into p, and returns how many.
	Peek(p []byte) int
	// Discard takes n bytes that Peek has shown.
	Discard(n int)
}

// A Stream is a TCP connection whose calls never wait. One goroutine at a time
// may use it and its sibling.
//
// Unless it is closed cleanly it ends in a reset, also if the process is killed.
type Stream interface {
	Source

	// Pending returns how many bytes can be read. If there are none, either no
	// more will come, or the waker is told when they do.
	Pending() (n int, ended bool)
	// PauseReadEvents stops news of arriving bytes, until Pending next finds none.
	PauseReadEvents()
	// LimitWindow lets the receive window grow to about so many bytes, and no further. It
	// never shrinks it. A large window is left to the system, as are all outside Linux.
	LimitWindow(window int)
	// RoundTrip returns the least round-trip time so far, or zero if it is not known.
	RoundTrip() time.Duration

	// Writable reports whether Write or Forward may take bytes, and all that
	// they took has reached the kernel. If not, the waker is told later.
	Writable() bool
	// Write returns how many bytes of p it took.
	Write(p []byte) int
	// Forward moves up to n pending bytes to the writable dst, and returns how
	// many left this stream.
	Forward(dst Stream, n int) int
	// Yield has the waker told again soon, after other sockets have had a turn.
	Yield()
	// Alarm returns one for the same waker, which closing stops.
	Alarm() Alarm
	// Unacked returns the written bytes that the peer has not acknowledged.
	Unacked() int

	// Failure returns the first failure. The waker is told of one even while
	// nothing is being read or written.
	Failure() Failure
	// CloseWrite sends a FIN after all that was written. The stream must be writable.
	CloseWrite()
	// Close frees the socket. If clean, the kernel still delivers what is unsent.
	Close(clean bool)
}

// Copy moves up to n bytes from src to dst, and returns how many. What dst does
// not take stays in src, so a stuck reader holds no buffer.
func Copy(dst Stream, src Source, n int) int {
	b := buffer.Get(min(n, buffer.DefaultSize))
	defer b.Put()
	if n = src.Peek(b.Bytes); n > 0 {
		n = dst.Write(b.Bytes[:n])
	}
	if n > 0 {
		src.Discard(n)
	}
	return n
}
