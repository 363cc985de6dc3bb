package config

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weir/weir/shaper"
)

// MaxTraceSize is the size of the largest trace that is read: about nine million
// lines, or twenty minutes at 90 Mbit/s.
const MaxTraceSize = 64 << 20

var errLargeTrace = fmt.Errorf("is larger than the limit of %s", FormatSize(MaxTraceSize))

// ReadTrace reads Mahimahi's format: on each line a number of milliseconds from
// the start, at which 1500 bytes may pass.
func ReadTrace(r io.Reader) (*shaper.Trace, error) {
	limited := &io.LimitedReader{R: r, N: MaxTraceSize + 1}
	lines := bufio.NewScanner(Decode(limited))
	var chances []uint32
	number := 1
	for ; lines.Scan(); number++ {
		text := strings.TrimSpace(lines.Text())
		if text == "" {
			continue
		}
		at, err := strconv.ParseUint(text, 10, 31)
		switch last := len(chances) - 1; {
		case limited.N == 0:
			return nil, errLargeTrace
		case strings.Contains(text, "\r"):
			return nil, fmt.Errorf("has a bare CR on line %d: save it with LF or CRLF line ends", number)
		case err != nil:
			return nil, fmt.Errorf("has %s on line %d: each line must be a whole number of milliseconds, within 24 days", quote(text), number)
		case last >= 0 && uint32(at) < chances[last]:
			return nil, fmt.Errorf("goes back from %d to %d on line %d: the times must never decrease", chances[last], at, number)
		}
		chances = append(chances, uint32(at))
	}
	switch err := lines.Err(); {
	case limited.N == 0:
		return nil, errLargeTrace
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("has no end to line %d: each line must be a whole number of milliseconds", number)
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	trace, err := shaper.NewTrace(chances)
	if err != nil {
		return nil, errors.New("has no time above zero: the last one is the period, so a file holding 1 is 12 Mbit/s")
	}
	return trace, nil
}

// A folder is where a configuration's relative paths start. It loads each trace once.
type folder struct {
	dir    string
	loaded map[string]*shaper.Trace
}

func (f *folder) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.dir, name)
}

func (f *folder) trace(name string) (*shaper.Trace, error) {
	if trace := f.loaded[name]; trace != nil {
		return trace, nil
	}
	full := f.resolve(name)
	file, err := os.Open(full)
	if err != nil {
		return nil, fmt.Errorf("cannot be opened as %q: %w", full, errors.Unwrap(err))
	}
	defer file.Close()
	f.loaded[name], err = ReadTrace(file)
	return f.loaded[name], err
}
