package shaper

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// A Reader is an [io.ReadCloser] whose bytes pass through a shaper. It is safe
// for concurrent use.
type Reader struct {
	source io.Reader
	pacer  *pacer

	mu      sync.Mutex     // mu is held for a whole Read, and is locked before the scheduler's lock.
	pending []byte         // bytes that were read from the source, but are not yet granted
	buffer  *buffer.Buffer // the owner of pending
	err     error          // the source's error, to be returned after pending
}

// Reader returns a reader that reads from r through s. All readers and writers of a
// shaper count as one client. The caller must close the result to release its resources.
func (s *Shaper) Reader(r io.Reader) *Reader {
	return &Reader{source: r, pacer: newPacer(s, Client{})}
}

// Read blocks until the shaper grants at least one byte. It reads at most 64 KiB ahead from
// the source. If a deadline passes, those bytes are kept for the next Read.
func (r *Reader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(p) == 0 {
		return 0, nil
	}

	ready := r.pending
	if len(ready) == 0 {
		n, err := r.source.Read(p[:min(len(p), buffer.DefaultSize)])
		if n == 0 {
			return 0, err
		}
		ready, r.err = p[:n], err
	}
	n, err := r.pacer.take(min(len(ready), len(p)))
	rest := ready[n:]
	if r.buffer != nil {
		copy(p, ready[:n])
	} else if len(rest) > 0 {
		r.buffer = buffer.Get(len(rest))
		copy(r.buffer.Bytes, rest)
		rest = r.buffer.Bytes
	}
	r.pending = rest
	if len(rest) > 0 {
		return n, err
	}
	if r.buffer != nil {
		r.buffer.Put()
	}
	err = r.err
	r.pending, r.buffer, r.err = nil, nil, nil
	return n, err
}

// SetReadDeadline makes a Read that is waiting for the shaper at time t fail with
// [os.ErrDeadlineExceeded]. It also sets the source's deadline, if the source supports one.
func (r *Reader) SetReadDeadline(t time.Time) error {
	r.pacer.setDeadline(t)
	if source, ok := r.source.(interface{ SetReadDeadline(time.Time) error }); ok {
		return ignoreNoDeadline(source.SetReadDeadline(t))
	}
	return nil
}

// Close unblocks a waiting Read, and closes the source if it is an [io.Closer].
func (r *Reader) Close() error {
	r.pacer.close()
	return closeIfCloser(r.source)
}

// A Writer is an [io.WriteCloser] whose bytes pass through a shaper. It is safe
// for concurrent use, and does not interleave writes.
type Writer struct {
	dest  io.Writer
	pacer *pacer
	mu    sync.Mutex // mu is held for a whole Write, and is locked before the scheduler's lock.
}

// Writer returns a writer that writes to w through s. All readers and writers of a
// shaper count as one client. The caller must close the result to release its resources.
func (s *Shaper) Writer(w io.Writer) *Writer {
	return &Writer{dest: w, pacer: newPacer(s, Client{})}
}

// Write writes p in the pieces that the shaper grants, and blocks until all of p is written.
func (w *Writer) Write(p []byte) (written int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for written < len(p) {
		granted, err := w.pacer.take(len(p) - written)
		if err != nil {
			return written, err
		}
		n, err := w.dest.Write(p[written : written+granted])
		written += n
		if n < granted {
			w.pacer.stream.Refund(granted - n)
			if err == nil {
				err = io.ErrShortWrite
			}
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// SetWriteDeadline makes a Write that is waiting for the shaper at time t fail with
// [os.ErrDeadlineExceeded]. It also sets the destination's deadline, if the destination
// supports one.
func (w *Writer) SetWriteDeadline(t time.Time) error {
	w.pacer.setDeadline(t)
	if dest, ok := w.dest.(interface{ SetWriteDeadline(time.Time) error }); ok {
		return ignoreNoDeadline(dest.SetWriteDeadline(t))
	}
	return nil
}

// Close unblocks a waiting Write, and closes the destination if it is an [io.Closer].
func (w *Writer) Close() error {
	w.pacer.close()
	return closeIfCloser(w.dest)
}

func closeIfCloser(v any) error {
	if closer, ok := v.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// ignoreNoDeadline ignores the error of a regular file, which has the deadline methods but
// does not support deadlines.
func ignoreNoDeadline(err error) error {
	if errors.Is(err, os.ErrNoDeadline) {
		return nil
	}
	return err
}
