package shaper_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// slow returns a shaper with a rate of 100,000 bytes a second and a burst of 1500 bytes.
func slow() *shaper.Shaper { return shaper.New(shaper.Settings{Rate: 100 * shaper.KB}) }

func took(t *testing.T, start time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(start); (got - want).Abs() > 6*time.Millisecond {
		t.Errorf("the call took %v, want %v", got, want)
	}
}

func TestReaderAndWriterKeepBytesAndRate(t *testing.T) {
	const size = 301_500
	for name, transfer := range map[string]func(io.Writer, io.Reader) (int64, error){
		"reader": func(w io.Writer, r io.Reader) (int64, error) { return io.Copy(w, slow().Reader(r)) },
		"last and EOF": func(w io.Writer, r io.Reader) (int64, error) {
			return io.Copy(w, slow().Reader(iotest.DataErrReader(r)))
		},
		"writer": func(w io.Writer, r io.Reader) (int64, error) { return io.Copy(slow().Writer(w), r) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var out bytes.Buffer
			start := time.Now()
			_, err := transfer(&out, io.LimitReader(probe.Pattern(1), size))
			took(t, start, 3*time.Second)
			if n, wrong := probe.Verify(&out, 1); n != size || err != nil || wrong != nil {
				t.Errorf("%s: %d bytes came: %v, %v", name, n, err, wrong)
			}
		})
	}
}

func TestReaderKeepsTheContractOfReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := strings.Repeat("weir ", 2000)
		if err := iotest.TestReader(slow().Reader(strings.NewReader(text)), []byte(text)); err != nil {
			t.Error(err)
		}
	})
}

// pipe returns a shaped connection, whose peer sends a pattern and discards what it receives.
func pipe(t *testing.T) *shaper.Conn {
	t.Helper()
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(far, probe.Pattern(2)) }()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	conn := shaper.NewConn(near, slow(), slow())
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestADeadlineEndsAWaitAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := pipe(t)
		var got bytes.Buffer
		for range 3 {
			start := time.Now()
			_ = conn.SetDeadline(start.Add(123 * time.Millisecond))
			_, err := io.Copy(&got, conn)
			if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("reading ended with %v", err)
			}
			took(t, start, 123*time.Millisecond)
		}
		if n, err := probe.Verify(&got, 2); err != nil || n < 36_000 {
			t.Errorf("%d bytes came: %v", n, err)
		}

		// A deadline that is set during a wait applies to that wait.
		_ = conn.SetDeadline(time.Time{})
		time.AfterFunc(time.Second, func() { _ = conn.SetWriteDeadline(time.Now()) })
		if n, err := conn.Write(make([]byte, 1<<20)); n < 100_000 || n > 101_500 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("wrote %d: %v", n, err)
		}
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, start := pipe(t), time.Now()
		var calls sync.WaitGroup
		for _, call := range []func([]byte) (int, error){conn.Write, func(p []byte) (int, error) { return io.ReadFull(conn, p) }} {
			calls.Go(func() {
				if _, err := call(make([]byte, 1<<20)); !errors.Is(err, net.ErrClosed) {
					t.Errorf("a call ended with %v", err)
				}
			})
		}
		time.AfterFunc(time.Second+time.Microsecond, func() { _ = conn.Close() })
		calls.Wait()
		took(t, start, time.Second)
	})
}

func TestAShortWriteIsRefunded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := slow(), time.Now()
		closed, broken := io.Pipe()
		_ = closed.Close()
		if _, err := s.Writer(broken).Write(make([]byte, 1500)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("writing ended with %v", err)
		}
		_, _ = s.Writer(io.Discard).Write(make([]byte, 1500))
		took(t, start, 0)
	})
}

func BenchmarkWriter(b *testing.B) {
	for _, size := range []int{64, 32 << 10} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			w, data := shaper.New(shaper.Settings{Rate: 100_000 * shaper.Gbit}).Writer(io.Discard), make([]byte, size)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := w.Write(data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
