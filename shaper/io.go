package shaper

import (
	"errors"
	"io"
	"net/netip"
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

	mu   sync.Mutex
	held []byte // read from the source, and not yet paid for
	own  *buffer.Buffer
	err  error // came with held, and follows it
}

// Reader returns a reader of r at the rate of s. All readers and writers of a
// shaper count as one client. Close it, or the shaper keeps it.
func (s *Shaper) Reader(r io.Reader) *Reader {
	return &Reader{source: r, pacer: newPacer(s, netip.Prefix{})}
}

// Read waits until it may return at least a byte. It reads at most 64 KiB ahead
// of what it has returned, and loses none of that to a deadline.
func (r *Reader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(p) == 0 {
		return 0, nil
	}

	ready := r.held
	if len(ready) == 0 {
		n, err := r.source.Read(p[:min(len(p), buffer.DefaultSize)])
		if n == 0 {
			return 0, err
		}
		ready, r.err = p[:n], err
	}
	n, err := r.pacer.take(min(len(ready), len(p)))
	rest := ready[n:]
	if r.own != nil {
		copy(p, ready[:n])
	} else if len(rest) > 0 {
		r.own = buffer.Get(len(rest))
		copy(r.own.Bytes, rest)
		rest = r.own.Bytes
	}
	r.held = rest
	if len(rest) > 0 {
		return n, err
	}
	if r.own != nil {
		r.own.Put()
	}
	err, r.held, r.own, r.err = r.err, nil, nil, nil
	return n, err
}

// SetReadDeadline ends waits for the shaper at t, with
// [os.ErrDeadlineExceeded]. It sets the source's deadline too, if it has one.
func (r *Reader) SetReadDeadline(t time.Time) error {
	r.pacer.setDeadline(t)
	if source, ok := r.source.(interface{ SetReadDeadline(time.Time) error }); ok {
		return unlessNoDeadline(source.SetReadDeadline(t))
	}
	return nil
}

// Close ends any wait, and closes the source if it is an [io.Closer].
func (r *Reader) Close() error {
	r.pacer.close()
	if source, ok := r.source.(io.Closer); ok {
		return source.Close()
	}
	return nil
}

// A Writer is an [io.WriteCloser] whose bytes pass through a shaper. It is safe
// for concurrent use, and does not interleave writes.
type Writer struct {
	sink  io.Writer
	pacer *pacer
	mu    sync.Mutex
}

// Writer returns a writer to w at the rate of s. All readers and writers of a
// shaper count as one client. Close it, or the shaper keeps it.
func (s *Shaper) Writer(w io.Writer) *Writer {
	return &Writer{sink: w, pacer: newPacer(s, netip.Prefix{})}
}

// Write writes p piece by piece, and returns when all of it is written.
func (w *Writer) Write(p []byte) (written int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for written < len(p) {
		paid, err := w.pacer.take(len(p) - written)
		if err != nil {
			return written, err
		}
		n, err := w.sink.Write(p[written : written+paid])
		written += n
		if n < paid {
			w.pacer.stream.Refund(paid - n)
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

// SetWriteDeadline ends waits for the shaper at t, with
// [os.ErrDeadlineExceeded]. It sets the sink's deadline too, if it has one.
func (w *Writer) SetWriteDeadline(t time.Time) error {
	w.pacer.setDeadline(t)
	if sink, ok := w.sink.(interface{ SetWriteDeadline(time.Time) error }); ok {
		return unlessNoDeadline(sink.SetWriteDeadline(t))
	}
	return nil
}

// Close ends any wait, and closes the sink if it is an [io.Closer].
func (w *Writer) Close() error {
	w.pacer.close()
	if sink, ok := w.sink.(io.Closer); ok {
		return sink.Close()
	}
	return nil
}

// unlessNoDeadline forgives a regular file, which has the method and no deadline.
func unlessNoDeadline(err error) error {
	if errors.Is(err, os.ErrNoDeadline) {
		return nil
	}
	return err
}
