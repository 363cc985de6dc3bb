package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const badEncoding = "is not UTF-8, or UTF-16 with a byte-order mark: save the file as UTF-8"

// An encodingError reports the first line of a file that is not valid text.
type encodingError struct{ line int }

func (e *encodingError) Error() string { return fmt.Sprintf("line %d %s", e.line, badEncoding) }

// Decode returns a reader that converts a text file to UTF-8. The file must be UTF-8, or UTF-16 with a
// byte-order mark, as some Windows tools write it. Otherwise reading fails with an
// error that names the line.
func Decode(r io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(r, 64<<10)
	mark, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return failedReader{err}
	}
	validator := &textValidator{fromUTF16: string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"}
	return transform.NewReader(transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), validator)
}

// A failedReader is a reader that always returns an error.
type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// A textValidator is a transformer that passes UTF-8 through, and stops at the first byte that is not text.
type textValidator struct {
	fromUTF16 bool
	newlines  int
}

func (v *textValidator) Reset() { v.newlines = 0 }

func (v *textValidator) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	n, _, err := encoding.UTF8Validator.Transform(dst, src, atEOF)
	// NUL is valid UTF-8, but in a text file it means UTF-32, or UTF-16 without a byte-order mark.
	if i := bytes.IndexByte(dst[:n], 0); i >= 0 {
		n, err = i, encoding.ErrInvalidUTF8
	}
	// The UTF-16 decoder never fails. It writes U+FFFD in place of invalid input.
	if v.fromUTF16 {
		if i := bytes.IndexRune(dst[:n], utf8.RuneError); i >= 0 {
			n, err = i, encoding.ErrInvalidUTF8
		}
	}
	v.newlines += bytes.Count(dst[:n], []byte("\n"))
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = &encodingError{line: v.newlines + 1}
	}
	return n, n, err
}
