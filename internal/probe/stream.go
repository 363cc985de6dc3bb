package probe

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
)

var zeros [256 << 10]byte

// Flood writes to w as fast as it takes it, until that fails.
func Flood(w io.Writer) {
	for {
		if _, err := w.Write(zeros[:]); err != nil {
			return
		}
	}
}

// Pattern returns an endless stream of random bytes, the same for the same seed.
func Pattern(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

// Verify reads r to its end, and returns how much of it matched the Pattern of
// seed. The error is nil for a clean end with no wrong byte.
func Verify(r io.Reader, seed byte) (int64, error) {
	v := &verifier{pattern: Pattern(seed)}
	return io.Copy(v, struct{ io.Reader }{r})
}

type verifier struct {
	pattern io.Reader
	want    []byte
	offset  int
}

func (v *verifier) Write(got []byte) (int, error) {
	v.want = append(v.want[:0], got...)
	_, _ = v.pattern.Read(v.want) // it always fills
	if !bytes.Equal(got, v.want) {
		return 0, fmt.Errorf("wrong bytes among the %d after offset %d", len(got), v.offset)
	}
	v.offset += len(got)
	return len(got), nil
}
