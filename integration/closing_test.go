package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

func TestAnAnswerAfterAHalfCloseArrivesWhole(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 300_000
		upstream := serveTCP(t, func(c *net.TCPConn) {
			if readPattern(c) == (readResult{size, nil}) {
				_ = sendPattern(c, size)
			}
		})
		for _, settings := range []string{
			``,
			`rate = "20mbit"`,
			`up.client_rate = "2MB/s"` + "\n" + `down.connection_rate = "2MB/s"`,
			`rate = "20mbit"` + "\n" + `burst = 0` + "\n" + `queue = 0` + "\n" + `sharing = "fifo"`,
			`rate = "20mbit"` + "\n" + `overflow = "reset"` + "\n" + `queue = "1MB"`,
			`protocol = "both"` + "\n" + `packet_rate = "1/s"` + "\n" + `idle_timeout = "1m"`,
		} {
			conn := p.start(t, upstream, settings).dial(t)
			must(t, sendPattern(conn, size))
			must(t, conn.CloseWrite())
			readPattern(conn).wantComplete(t, size)
		}
	})
}

func TestBulkDataIsIntactWithEachFastPathOffAndWithoutMemory(t *testing.T) {
	t.Parallel()
	const size = 20 << 20
	upstream := serve(t, probe.Echo)
	for _, flags := range [][]string{{}, {"--disable=splice"}, {"--disable=all"}, {"--memory=1B"}, {"--memory=1B", "--disable=all"}} {
		conn := launch(t, weirBinary, append([]string{"run", "--listen=0", "--upstream", upstream}, flags...)...).dial(t)
		go func() {
			_ = sendPattern(conn, size)
			_ = conn.CloseWrite()
		}()
		time.Sleep(100 * time.Millisecond) // Let the buffers fill.
		readPattern(conn).wantComplete(t, size)
	}
}

func TestAResetTravelsAsAResetAfterTheData(t *testing.T) {
	needsLinux(t) // Other systems discard unread data when a reset arrives.
	const size = 5000
	onEachPath(t, func(t *testing.T, p ioPath) {
		for _, settings := range []string{``, `rate = "100kB/s"`} {
			conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
				_, _ = c.Read(make([]byte, 1))
				_ = sendPattern(c, size)
				abort(c)
			}), settings).dial(t)
			_, _ = conn.Write([]byte("?"))
			readPattern(conn).wantReset(t, size)

			got := make(chan readResult, 1)
			conn = p.start(t, serveTCP(t, func(c *net.TCPConn) {
				_, _ = c.Write([]byte("!"))
				got <- readPattern(c)
			}), settings).dial(t)
			_, _ = conn.Read(make([]byte, 1))
			must(t, sendPattern(conn, size))
			abort(conn)
			receive(t, got).wantReset(t, size)
		}
	})
}

// The kernel reports a reset only once. If a write receives that error, a later read returns
// EOF, which weir must not mistake for a clean end.
func TestAResetThatAWriteFindsFirstIsStillAReset(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			_, _ = io.CopyN(io.Discard, c, 100_000)
			abort(c)
		}))
		for range 30 {
			conn := w.dial(t)
			wrote := make(chan error, 1)
			go func() { wrote <- sendPattern(conn, 1<<40) }()
			// The test's own socket also reports the reset only once, to either the read or the write.
			if read := readPattern(conn); !isReset(read.err) && !isReset(receive(t, wrote)) {
				t.Fatalf("the connection ended with %v", read.err)
			}
		}
	})
}

func TestAClientsResetFreesBothSockets(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		var all sync.WaitGroup // The cases run in parallel, because weir gives a stuck upload 20 s.
		defer all.Wait()
		for name, test := range map[string]struct {
			server func(*net.TCPConn)
			limit  string
		}{
			"slow download":  {func(c *net.TCPConn) { probe.Flood(c) }, `down.rate = "100B/s"`},
			"stuck download": {func(c *net.TCPConn) { probe.Flood(c) }, `up.rate = "100B/s"`},
			"slow upload":    {func(c *net.TCPConn) { _, _ = io.Copy(io.Discard, c) }, `rate = "1B/m"`},
			"stuck upload":   {func(*net.TCPConn) { <-t.Context().Done() }, ``},
		} {
			w := p.start(t, serveTCP(t, test.server), test.limit)
			before := w.Descriptors()
			conn := w.dial(t)
			must(t, w.Await(func() bool { return w.Descriptors() >= before+2 }))
			if strings.HasSuffix(name, "upload") {
				_ = conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
				probe.Flood(conn)
			} else {
				time.Sleep(300 * time.Millisecond) // Let the buffers fill.
			}
			abort(conn)
			all.Go(func() {
				if err := w.Await(func() bool { return w.Descriptors() <= before }); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
	})
}

func TestWhatWeirHasAcknowledgedArrivesAfterAClientsReset(t *testing.T) {
	needsLinux(t) // Other systems discard unread data when a reset arrives.
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 4000 // This fits in the smallest receive window, and takes 2.5 s at the rate.
		got := make(chan readResult, 1)
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			_, _ = io.WriteString(c, "greeting")
			got <- readPattern(c)
		}), `up.rate = "1kB/s"`).dial(t)
		_, err := conn.Read(make([]byte, 1)) // The rest stays unread, so closing sends a reset.
		must(t, err)
		must(t, sendPattern(conn, size))
		time.Sleep(500 * time.Millisecond)
		must(t, conn.Close())
		receive(t, got).wantReset(t, size)
	})
}

func TestDataBeforeAResetArrivesFromEveryKindOfUpstream(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		upstream := serveTCP(t, sayBusyAndReset)
		byName := strings.Replace(upstream, "127.0.0.1", "localhost", 1)
		for _, upstreams := range []string{fmt.Sprintf("%q", upstream), fmt.Sprintf("%q", byName), fmt.Sprintf("[%q, %q]", byName, upstream)} {
			wantBusyAndReset(t, p.startWithAdmin(t, "", "[proxy.p]\nlisten = 0\nupstream = "+upstreams+"\n"+adminTable))
		}
	})
}

const busyReply = "421 too many connections\r\n"

func sayBusyAndReset(c *net.TCPConn) {
	_, _ = io.WriteString(c, busyReply)
	abort(c)
}

// wantBusyAndReset checks a weir whose upstream is sayBusyAndReset.
func wantBusyAndReset(t *testing.T, m adminWeir) {
	t.Helper()
	for range 300 {
		conn, err := probe.DialTCP(m.address, "")
		if isReset(err) { // If the dial sees the reset, package net discards the data.
			continue
		}
		must(t, err)
		got, err := io.ReadAll(conn)
		must(t, conn.Close())
		if string(got) != busyReply || !isReset(err) {
			t.Fatalf("got %q and %v", got, err)
		}
	}
	if p := m.status(t).Proxies[0]; p.Failed != 0 || p.Upstreams[0].Failures != 0 {
		t.Errorf("the upstream counts as failing: %+v", p)
	}
}

func TestAnUploadOutlivesItsClient(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		// The upload takes longer than the grace period for a client that has aborted. The server
		// writes meanwhile, and the closed client answers that write with a reset.
		const size = 30_000
		got := make(chan readResult, 1)
		gone := make(chan struct{})
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			<-gone
			_, _ = c.Write([]byte("progress"))
			got <- readPattern(c)
		}), `rate = "15kB/s"`).dial(t)
		must(t, sendPattern(conn, size))
		_ = conn.SetLinger(60)
		must(t, conn.Close())
		close(gone)
		receive(t, got).wantComplete(t, size)
	})
}

func TestADownloadCutByWeirsExitEndsWithAReset(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		upstream := serveTCP(t, func(c *net.TCPConn) { _ = sendPattern(c, 1<<30) })
		for name, end := range map[string]func(weir){
			"1h":    func(w weir) { w.Kill() },
			"100ms": func(w weir) { w.stop(t) },
			"2h": func(w weir) {
				w.interrupt(t)
				w.awaitLog(t, "stopping")
				w.stop(t)
			},
		} {
			w := launch(t, weirBinary, "run", "--listen=0", "--upstream", upstream, "--rate=1mbit", "--drain", name, "--disable", string(p))
			in := bufio.NewReader(w.dial(t))
			_, _ = in.Peek(1)
			end(w)
			readPattern(in).wantReset(t, 1)
		}
	})
}

func TestAStopLetsOpenTransfersFinish(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 200_000
		proceed := make(chan struct{})
		upstream := serveTCP(t, func(c *net.TCPConn) {
			_, _ = c.Write([]byte("!"))
			<-proceed
			_ = sendPattern(c, size)
		})
		w := launch(t, weirBinary, "run", "--listen=0", "--upstream", upstream, "--rate=1MB/s", "--drain=1h", "--disable", string(p))
		conn := w.dial(t)
		_, _ = conn.Read(make([]byte, 1))
		w.interrupt(t)
		must(t, w.Await(func() bool {
			late, err := probe.DialTCP(w.address, "")
			if err == nil {
				abort(late)
			}
			return err != nil
		}))
		close(proceed)
		readPattern(conn).wantComplete(t, size)
		must(t, conn.Close())
		if w.Wait() != 0 || !strings.Contains(w.Output(), "msg=stopped") || strings.Contains(w.Output(), "have been reset") {
			t.Error("weir did not end in good order")
		}
	})
}

func TestAServerMaySpeakFirst(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const greeting = "220 mail.example ESMTP\r\n"
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			_, _ = io.WriteString(c, greeting)
			probe.Echo.TCP(c)
		}), `rate = "1mbit"`).dial(t)
		if got, err := bufio.NewReader(conn).ReadString('\n'); got != greeting {
			t.Errorf("got %q: %v", got, err)
		}
	})
}

func TestAnUpstreamThatIsDownResetsClientsAndLogsLittle(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, "127.0.0.1:1")
		for range 200 {
			if !w.resetsNewConnection() {
				t.Fatal("a client was not reset")
			}
		}
		w.awaitLog(t, "connection refused")
		if log := w.stop(t); strings.Count(log, "\n") > 10 || !strings.Contains(log, " failed=200 ") {
			t.Error("the log is too long, or lacks the count")
		}
	})
}

func TestTheConnectionLimitRefusesUntilASlotIsFree(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), `max_connections = 1`)
		first := w.dial(t)
		echoes(t, first, "first")
		if !w.resetsNewConnection() {
			t.Error("a second connection was not reset")
		}
		w.awaitLog(t, "full=1")
		must(t, first.CloseWrite())
		readPattern(first).wantComplete(t, 0)
		must(t, w.Await(func() bool { return echoWorks(w.address) }))
	})
}

// echoWorks reports whether a new connection to an echoing upstream carries a byte.
func echoWorks(address string) bool {
	conn, err := probe.DialTCP(address, "")
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(waitTimeout))
	_, _ = conn.Write([]byte("?"))
	n, _ := conn.Read(make([]byte, 1))
	return n == 1
}

func TestWaitingInTheQueueIsNotIdleness(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		// Each byte but the first waits a second for its token.
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			_ = sendPattern(c, 3)
			<-t.Context().Done()
		}), `rate = "1B/s"`, `burst = "1B"`, `idle_timeout = "900ms"`).dial(t)
		readPattern(conn).wantReset(t, 3)
	})
}

func TestOverflowResetEndsABulkTransferButNotMessages(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		// The queue is larger than any socket's buffer.
		w := p.start(t, serve(t, probe.Echo), `up.rate = "100kB/s"`, `overflow = "reset"`, `queue = "40MB"`)
		interactive, bulk := w.dial(t), w.dial(t)
		echoes(t, interactive, strings.Repeat("before", 5000))
		if err := sendPattern(bulk, 1<<40); !isReset(err) {
			t.Errorf("the bulk transfer ended with %v", err)
		}
		echoes(t, interactive, strings.Repeat("after", 5000))
		w.awaitLog(t, "overrun=1")
	})
}

func TestAPolicedStreamGoesOnAfterItsReaderWasStuck(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size, tail = 8_000_000, 4
		sent := make(chan struct{})
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			pattern := probe.Pattern(1)
			_, _ = io.CopyN(c, pattern, size)
			time.Sleep(time.Second) // Let weir fill the reader's buffers.
			_, _ = io.CopyN(c, pattern, tail)
			close(sent)
		}), `rate = "20MB/s"`, `overflow = "reset"`, `queue = "50MB"`).dial(t)
		select {
		case <-sent:
		case <-time.After(5 * time.Second): // By now, weir may have stopped reading too.
		}
		readPattern(conn).wantComplete(t, size+tail)
	})
}

// A server's kernel discards what it has not sent when it resets, so the first receive window must take a short response.
func TestAShortResponseBeforeAResetArrivesUnderASlowLimit(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 20_000
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			_ = sendPattern(c, size)
			time.Sleep(50 * time.Millisecond) // The rate passes only a quarter of the response in this time.
			abort(c)
		}), `rate = "800kbit"`).dial(t)
		readPattern(conn).wantReset(t, size)
	})
}
