package probe

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
)

var zeros [256 << 10]byte

// Flood writes zeros to w as fast as possible, until a write fails.
func Flood(w io.Writer) {
	for {
		if _, err := w.Write(zeros[:]); err != nil {
			return
		}
	}
}

// Pattern returns an endless stream of pseudo-random bytes that depends only on the seed.
func Pattern(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

// Verify reads r to its end, and returns the number of bytes that matched Pattern(seed). The error is
// nil only if every byte matched and r ended with io.EOF.
func Verify(r io.Reader, seed byte) (int64, error) {
	pattern := Pattern(seed)
	var want []byte
	offset := 0
	compare := func(got []byte) (int, error) {
		want = append(want[:0], got...)
		_, _ = pattern.Read(want) // ChaCha8 always fills the slice.
		if !bytes.Equal(got, want) {
			return 0, fmt.Errorf("the %d bytes at offset %d differ from the pattern", len(got), offset)
		}
		offset += len(got)
		return len(got), nil
	}
	return io.Copy(writerFunc(compare), struct{ io.Reader }{r})
}

// A writerFunc is a function that implements [io.Writer].
type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
