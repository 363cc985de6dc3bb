package config

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/shaper"
)

// A steadyTrace produces a trace with 20 lines for each millisecond, which is 240 Mbit/s.
type steadyTrace struct {
	now, end int64
	buffer   [20 * 12]byte
	unread   []byte
}

func (s *steadyTrace) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if s.now == s.end {
			return 0, io.EOF
		}
		s.now++
		s.unread = append(strconv.AppendInt(s.buffer[:0], s.now, 10), '\n')
		for line := s.unread; len(s.unread) < 20*len(line); {
			s.unread = append(s.unread, line...)
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func TestALongTraceIsReadInLittleMemory(t *testing.T) {
	var trace *shaper.Trace
	var err error
	size := allocated(func() { trace, err = ReadTrace(&steadyTrace{end: 600_000}) }) // 82 MB of text
	if err != nil || trace.Period() != 10*time.Minute || trace.Mean() != 240*shaper.Mbit {
		t.Fatalf("got a different trace, or %v", err)
	}
	if size > 24<<20 {
		t.Errorf("reading it allocated %d bytes", size)
	}
}

func TestATracePastTheLimitIsRefused(t *testing.T) {
	if _, err := readTrace(strings.NewReader(strings.Repeat("1\n", 512)), 1024); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := readTrace(endless("1\n"), 1024); err == nil || !strings.Contains(err.Error(), "limit of 1 KiB") {
		t.Errorf("an endless stream gave %v", err)
	}
	// The file holds only NULs, so reading any of it would give another error.
	file, err := os.Create(filepath.Join(t.TempDir(), "sparse"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(maxTraceSize + 1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadTrace(file); err == nil || !strings.Contains(err.Error(), "limit of 1 GiB") {
		t.Errorf("a large file gave %v", err)
	}
}
