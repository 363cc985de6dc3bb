package sock

import (
	"time"

	"github.com/weir/weir/internal/buffer"
)

// A Waker is notified when the state of a [Stream] may have changed, or when an [Alarm] fires. Wake is
// called with no lock held. Calls may be spurious, and may come after the stream is closed.
type Waker interface{ Wake() }

// A Failure describes how a TCP connection failed. After a failure nothing can be written, but data
// that arrived earlier can still be read.
type Failure uint8

const (
	// NoError means that the connection has not failed.
	NoError Failure = iota
	// BrokenPipe means that the peer sent all of its data and a FIN, and then closed its socket.
	BrokenPipe
	// Aborted means that the connection was reset before the peer's FIN. The peer's data is
	// incomplete, even if reading appears to reach a clean end.
	Aborted
	// TimedOut means that the peer stopped responding or became unreachable. As with Aborted, the
	// peer's data is incomplete.
	TimedOut
)

// Truncated reports whether the end of the peer's data may be missing.
func (f Failure) Truncated() bool { return f >= Aborted }

// failureOf classifies a socket error. Linux reports a reset that follows the peer's FIN as EPIPE.
func failureOf(err error) Failure {
	switch {
	case brokenPipe.has(err):
		return BrokenPipe
	case unresponsive.has(err):
		return TimedOut
	default:
		return Aborted
	}
}

// A Source holds bytes that can be inspected before they are consumed.
type Source interface {
	// Peek copies the next bytes into p without consuming them, and returns their number.
	Peek(p []byte) int
	// Discard consumes n bytes that Peek has returned.
	Discard(n int)
}

// A Stream is a TCP connection whose methods never block. A stream and its sibling (see
// [Network.Stream]) must be used by only one goroutine at a time.
//
// Unless the stream is closed cleanly the peer gets a reset, even if this process is killed. The peer
// therefore never mistakes truncated data for complete data.
type Stream interface {
	Source

	// Pending returns the number of bytes that can be read now. If n is zero, then either ended is
	// true and no more data will come, or the waker is notified when data arrives.
	Pending() (n int, ended bool)
	// PauseReadEvents stops notifications about arriving data, until Pending next finds no data.
	PauseReadEvents()
	// LimitWindow lets the receive window grow to about window bytes and no further. It never takes
	// back a window that was advertised. A large window is left to the kernel's autotuning.
	// LimitWindow has no effect outside Linux.
	LimitWindow(window int)
	// RoundTrip returns the minimum round-trip time measured so far, or zero if it is unknown.
	RoundTrip() time.Duration

	// Writable reports whether the stream can accept more data, which requires that all earlier data
	// has reached the kernel. If Writable returns false, the waker is notified when that changes.
	Writable() bool
	// Write writes as much of p as it can, and returns the number of bytes written.
	Write(p []byte) int
	// Forward moves up to n pending bytes to dst, which must be writable. It returns the number of
	// bytes that it consumed from this stream.
	Forward(dst Stream, n int) int
	// Yield requests another notification soon, after other ready sockets have been served.
	Yield()
	// Alarm returns the stream's alarm, which notifies the stream's waker. Close stops the alarm.
	Alarm() Alarm
	// Unacked returns the number of written bytes that the peer has not acknowledged.
	Unacked() int

	// Failure returns the connection's first failure, or NoError. The waker is notified of a failure
	// even while the stream is neither read nor written.
	Failure() Failure
	// CloseWrite sends a FIN after all written data. The stream must be writable.
	CloseWrite()
	// Close releases the socket. If clean is true, the kernel delivers the remaining data and a FIN.
	// Otherwise the kernel sends a reset.
	Close(clean bool)
}

// Copy moves up to n bytes from src to dst, and returns the number moved. Bytes that dst does not
// accept stay in src, so a peer that stops reading ties up no buffer in this process.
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
