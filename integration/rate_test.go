package integration

import (
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

// wantNoFaster fails the test if more bytes have arrived since start than a token bucket
// allows that has the given rate and the default burst, and was full at start.
func wantNoFaster(t *testing.T, start time.Time, bytes int64, rate float64) {
	t.Helper()
	elapsed := time.Since(start)
	if allowed := max(1500, rate/200) + rate*elapsed.Seconds() + 1500; float64(bytes) > allowed {
		t.Errorf("%d bytes in %v, where %.0f are allowed", bytes, elapsed, allowed)
	}
}

func serveFile(t *testing.T, size int64) string {
	t.Helper()
	return serveTCP(t, func(c *net.TCPConn) { _ = sendPattern(c, size) })
}

func TestParallelDownloadsAddUpToTheRate(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 100_000
		for _, limit := range []string{`rate = "1MB/s"`, `down.client_rate = "8mbit"`} {
			w, start := p.start(t, serveFile(t, size), limit), time.Now()
			var downloads sync.WaitGroup
			for range 6 {
				conn := w.dial(t)
				downloads.Go(func() { readPattern(conn).wantComplete(t, size) })
			}
			downloads.Wait()
			wantNoFaster(t, start, 6*size, 1e6)
		}
	})
}

func TestUpAndDownAreLimitedSeparately(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const small, large = 50_000, 20 << 20
		uploaded := make(chan readResult, 1)
		w, start := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			uploaded <- readPattern(c)
			_ = sendPattern(c, large) // This would take minutes at the rate of the upload.
		}), `rate = "100kB/s"`, `down.rate = "unlimited"`), time.Now()
		conn := w.dial(t)
		must(t, sendPattern(conn, small))
		must(t, conn.CloseWrite())
		receive(t, uploaded).wantComplete(t, small)
		wantNoFaster(t, start, small, 100e3)
		readPattern(conn).wantComplete(t, large)
	})
}

func TestALargeWriteNeverRunsAheadOfTheRate(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		for limit, rate := range map[string]float64{"100B/s": 100, "100KiB/s": 100 << 10, "10gbit": 1.25e9} {
			w := p.start(t, serveTCP(t, func(c *net.TCPConn) { _, _ = c.Write(make([]byte, 4<<20)) }), `rate = "`+limit+`"`)
			start, conn := time.Now(), w.dial(t)
			buf := make([]byte, 1<<20)
			for total := int64(0); total < min(1550+int64(rate/2), 4<<20) && !t.Failed(); {
				n, err := conn.Read(buf)
				must(t, err)
				total += int64(n)
				wantNoFaster(t, start, total, rate)
			}
		}
	})
}

func TestReconnectingDoesNotRefillAClientsBucket(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w, start := p.start(t, serveFile(t, 1500), `client_rate = "50kB/s"`), time.Now()
		for range 20 {
			conn := w.dial(t)
			readPattern(conn).wantComplete(t, 1500)
			must(t, conn.Close())
		}
		wantNoFaster(t, start, 20*1500, 50e3)
	})
}

func TestMessagesAreChargedTheirOwnSize(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		// The burst covers exactly these messages, and the rate is too low to add tokens in time.
		conn := p.start(t, serve(t, probe.Echo), `rate = "1B/h"`, `burst = "30kB"`).dial(t)
		for range 100 {
			echoes(t, conn, string(make([]byte, 300)))
		}
	})
}

func TestAClientAtItsLimitHoldsBackNoOther(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), `rate = "1MB/s"`, `client_rate = "1B/h"`, `burst = "10kB"`)
		throttled := w.dialFrom(t, "127.0.0.2")
		must(t, sendPattern(throttled, 50_000))
		_, err := io.CopyN(io.Discard, throttled, 10_000)
		must(t, err)
		echoes(t, w.dialFrom(t, "127.0.0.3"), string(make([]byte, 10_000)))
	})
}

func TestStuckReadersLeaveTheRateToTheRest(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 8 << 20
		w := p.start(t, serveFile(t, size), `rate = "100MB/s"`)
		stuck := []*net.TCPConn{w.dial(t), w.dial(t), w.dial(t)}
		abort(w.dial(t))
		readPattern(w.dial(t)).wantComplete(t, size)
		for _, conn := range stuck {
			readPattern(conn).wantComplete(t, size)
		}
	})
}

func TestTheFirstConnectionIsShaped(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		address := reserveAddress(t)
		got := make(chan readResult, 1)
		var start time.Time
		go func() {
			for t.Context().Err() == nil {
				start = time.Now()
				if conn, err := probe.DialTCP(address, "127.0.0.1"); err == nil {
					defer conn.Close()
					got <- readPattern(conn)
					return
				}
			}
		}()
		p.start(t, serveFile(t, 100_000), `rate = "100kB/s"`, `listen = "`+address+`"`)
		receive(t, got).wantComplete(t, 100_000)
		wantNoFaster(t, start, 100_000, 100e3)
	})
}

var lastHost atomic.Uint32

// reserveAddress returns a free port on a loopback address that no other test uses.
func reserveAddress(t *testing.T) string {
	t.Helper()
	server := serveAt(t, fmt.Sprintf("127.0.7.%d:0", lastHost.Add(1)%250+1), probe.Handlers{})
	server.Close()
	return server.Addr
}
