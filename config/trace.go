package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/weir/weir/shaper"
)

// maxTraceSize is the size of the largest trace that is read: about 135 million
// lines, or two hours at 220 Mbit/s.
const maxTraceSize = 1 << 30

// ReadTrace reads a trace in Mahimahi's format. Each line is a delivery opportunity: a time, in
// milliseconds from the start, at which 1500 bytes may pass. The text is not held in memory.
func ReadTrace(r io.Reader) (*shaper.Trace, error) { return readTrace(r, maxTraceSize) }

func readTrace(r io.Reader, limit int64) (*shaper.Trace, error) {
	tooLarge := fmt.Errorf("is larger than the limit of %s", FormatSize(limit))
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		}
	}
	limited := &io.LimitedReader{R: r, N: limit + 1}
	parser := traceParser{line: 1}
	err := parser.read(bufio.NewReaderSize(Decode(limited), maxTraceLine))
	if limited.N == 0 { // Any error may be about the line that the limit cut off.
		return nil, tooLarge
	} else if err != nil {
		return nil, err
	}
	trace, err := parser.builder.Trace()
	if err != nil {
		return nil, errors.New("has no time above zero: the last time is the period, so a file that holds only 1 means 12 Mbit/s")
	}
	return trace, nil
}

const maxTraceLine = 64 << 10

// A traceParser adds the lines of a trace file to a builder.
type traceParser struct {
	builder shaper.TraceBuilder
	line    int // The number of the next line.
}

func (p *traceParser) read(r *bufio.Reader) error {
	for {
		text, readErr := r.Peek(r.Size())
		complete := bytes.LastIndexByte(text, '\n') + 1
		if err := p.addLines(text[:complete]); err != nil {
			return err
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return p.addLine(string(text[complete:]))
		case readErr != nil:
			return fmt.Errorf("cannot be read: %w", readErr)
		case complete == 0:
			return fmt.Errorf("has no end to line %d: each line must be a whole number of milliseconds", p.line)
		}
		_, _ = r.Discard(complete) // Discard cannot fail, since the bytes are buffered.
	}
}

// addLines adds text that ends in a newline. A trace can have a hundred million lines,
// so lines that hold only digits are parsed in place. All other lines go to addLine.
func (p *traceParser) addLines(text []byte) error {
	for len(text) > 0 {
		at, end := int64(0), 0
		for ; text[end] >= '0' && text[end] <= '9' && at <= math.MaxInt32; end++ {
			at = at*10 + int64(text[end]-'0')
		}
		hasDigits := end > 0
		if text[end] == '\r' {
			end++
		}
		if hasDigits && text[end] == '\n' && at <= math.MaxInt32 && p.builder.Add(uint32(at)) {
			p.line++
		} else {
			end = bytes.IndexByte(text, '\n')
			if err := p.addLine(string(text[:end])); err != nil {
				return err
			}
		}
		text = text[end+1:]
	}
	return nil
}

// addLine adds one line, which may be blank or padded with spaces, or explains what is wrong with it.
func (p *traceParser) addLine(text string) error {
	if text = strings.TrimSpace(text); text != "" {
		switch at, err := strconv.ParseUint(text, 10, 31); {
		case strings.Contains(text, "\r"):
			return fmt.Errorf("has a bare CR on line %d: save it with LF or CRLF line ends", p.line)
		case err != nil:
			return fmt.Errorf("has %s on line %d: each line must be a whole number of milliseconds, within 24 days", quote(text), p.line)
		case !p.builder.Add(uint32(at)):
			return fmt.Errorf("goes back from %d to %d on line %d: the times must never decrease", p.builder.Last(), at, p.line)
		}
	}
	p.line++
	return nil
}

// validTrace refuses the zero Trace, which has no period.
func validTrace(t *shaper.Trace) bool { return t == nil || t.Period() > 0 }
