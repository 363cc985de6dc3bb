package integration

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

func wantAtLeast(t *testing.T, start time.Time, least time.Duration) {
	t.Helper()
	if took := time.Since(start); took < least {
		t.Errorf("it took %v, want at least %v", took, least)
	}
}

func TestDelayDoesNotAccumulateOverChunks(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		// If each chunk added the delay, the transfer would far exceed the connection's deadline.
		const size = 10_000_000
		w, start := p.start(t, serveFile(t, size), `delay = "2s"`, `jitter = "500ms"`, `connect_delay = "200ms"`), time.Now()
		readPattern(w.dial(t)).wantComplete(t, size)
		wantAtLeast(t, start, 1700*time.Millisecond)
	})
}

func TestARoundTripTakesBothDelays(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), `protocol = "both"`, `up.delay = "10ms"`, `down.delay = "30ms"`)
		for _, conn := range slices.Repeat([]net.Conn{w.dial(t), w.dialUDP(t)}, 3) {
			start := time.Now()
			echoes(t, conn, "ping")
			wantAtLeast(t, start, 40*time.Millisecond)
		}
	})
}

func TestTheDelayLineDropsNothingAndJitterKeepsOrder(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		var tally probe.Tally
		upstream := serve(t, probe.Handlers{UDP: func(_ *net.UDPConn, _ netip.AddrPort, d []byte) { tally.Take(d, 100) }})
		w := p.start(t, upstream, udp, `rate = "100mbit"`, `delay = "1s"`, `jitter = "100ms"`, `loss = "0%"`, `reorder = 0`)
		sending, stop := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer stop()
		sent := probe.Sender{Size: 100, PerSecond: 5000}.Send(sending, w.dialUDP(t))
		// A busy machine may overflow a socket buffer. Those drops are not caused by the delay line.
		log := w.stop(t)
		if _, outOfOrder := tally.Counts(); loggedCount(t, log, "up.datagrams")+loggedCount(t, log, "up.kernel") != sent || outOfOrder > 0 || tally.Wait(0) < 900*time.Millisecond {
			t.Errorf("of %d, %d are out of order, and the fastest took %v", sent, outOfOrder, tally.Wait(0))
		}
	})
}

func TestDatagramImpairmentsAreCountedAndFollowTheSeed(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const sent = 200
		run := func(seed string) (fingerprint [][]byte) {
			upstream, got := serveCollector(t)
			w := p.start(t, upstream, udp, `loss = "10%"`, `duplicate = "10%"`, `corrupt = "10%"`, `reorder = "10%"`, `reorder_delay = "300ms"`, "seed = "+seed)
			conn := w.dialUDP(t)
			for i := range uint32(sent) {
				send(t, conn, bytes.Repeat(binary.BigEndian.AppendUint32(nil, i), 2))
			}
			must(t, w.Await(func() bool { return len(got) > 0 }))
			log := w.stop(t)
			corrupt := int64(0)
			for range loggedCount(t, log, "up.datagrams") {
				d := receive(t, got)
				fingerprint = append(fingerprint, d)
				if !bytes.Equal(d[:4], d[4:]) {
					corrupt++
				}
			}
			lost, doubled := loggedCount(t, log, "up.lost"), loggedCount(t, log, "up.duplicated")
			if min(lost, doubled, corrupt, loggedCount(t, log, "up.reordered")) < 8 || corrupt != loggedCount(t, log, "up.corrupted") || int64(len(fingerprint)) != sent-lost+doubled {
				t.Errorf("%d came, %d of them corrupt", len(fingerprint), corrupt)
			}
			slices.SortFunc(fingerprint, bytes.Compare)
			return fingerprint
		}
		if first := run("0"); !slices.EqualFunc(first, run("0"), bytes.Equal) || slices.EqualFunc(first, run("1"), bytes.Equal) {
			t.Error("the same seed gave other faults, or another the same")
		}
	})
}

func TestLossSlowsTCPAndCorruptsNothing(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 300_000
		w, start := p.start(t, serveFile(t, size), `loss = "4%"`, `delay = "10ms"`, `seed = 1`), time.Now()
		conn := w.dial(t)
		readPattern(conn).wantComplete(t, size)
		wantNoFaster(t, start, size, 1.22*1460/(0.020*0.2))
		must(t, conn.Close())
		if loggedCount(t, w.stop(t), "down.lost_segments") == 0 {
			t.Error("no segment was lost")
		}
	})
}

func TestStuckReadersBehindADelayStayWithinMemoryAndStarveNobody(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := launch(t, weirBinary, "run", "--listen=0", "--upstream", serve(t, probe.Echo), "--delay=300ms", "--memory=8MiB", "--disable", string(p))
		before := w.Resident()
		for range 20 {
			go probe.Flood(w.dial(t))
		}
		time.Sleep(2 * time.Second)
		echoes(t, w.dial(t), strings.Repeat("x", 3000))
		if grown := w.Resident() - before; grown > 200<<20 { // The bound allows for the race detector's overhead.
			t.Errorf("weir grew by %d bytes", grown)
		}
	})
}

func TestCutAfterIsExact(t *testing.T) {
	needsLinux(t) // Other systems discard unread data when a reset arrives.
	onEachPath(t, func(t *testing.T, p ioPath) {
		const cut = 1_234_567
		upstream := serveFile(t, 50<<20)
		for _, also := range []string{``, `rate = "20MB/s"`, `delay = "20ms"`, `slice = "1000B"`} {
			got := readPattern(p.start(t, upstream, `down.cut_after = "1234567B"`, also).dial(t))
			if got.size != cut || !isReset(got.err) {
				t.Errorf("with %s: %+v", also, got)
			}
			readPattern(p.start(t, upstream, `down.cut_after = "1234567B"`, `cut_with = "close"`, also).dial(t)).wantComplete(t, cut)
		}
		w, start := p.start(t, serve(t, probe.Echo), `cut_after = "1s"`), time.Now()
		readPattern(w.dial(t)).wantReset(t, 0)
		wantAtLeast(t, start, time.Second)
	})
}

func TestCloseDelayHoldsTheEndBack(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w, start := p.start(t, serveFile(t, 500), `close_delay = "300ms"`, `slice = "1B"`), time.Now()
		readPattern(w.dial(t)).wantComplete(t, 500)
		wantAtLeast(t, start, 300*time.Millisecond)
	})
}

func rule(lines ...string) string { return "[[proxy.test.rule]]\n" + strings.Join(lines, "\n") }

const anyPort = "listen = 0"

func TestAStallHoldsDataAndResumesIntact(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 3 << 20
		w := p.start(t, serve(t, probe.Echo), anyPort, `protocol = "both"`, rule(`for = "500ms"`, `state = "stall"`))
		start, stream, flow, datagrams := time.Now(), w.dial(t), w.dialUDP(t), distinctDatagrams(100, 200, 300)
		go func() {
			_ = sendPattern(stream, size)
			_ = stream.CloseWrite()
		}()
		send(t, flow, datagrams...)
		wantDatagrams(t, flow, datagrams)
		wantAtLeast(t, start, 500*time.Millisecond)
		readPattern(stream).wantComplete(t, size)
	})
}

func TestSettingsThatFlipLeaveAStreamIntact(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 8 << 20
		conn := p.start(t, serve(t, probe.Echo), anyPort, `rate = "10MB/s"`,
			rule(`for = "20ms"`, `every = "50ms"`, `delay = "15ms"`),
			rule(`for = "10ms"`, `every = "70ms"`, `state = "stall"`),
			rule(`for = "15ms"`, `every = "33ms"`, `from = "127.0.0.0/8"`, `together = true`, `client_rate = "5MB/s"`, `slice = "5kB"`),
		).dial(t)
		go func() {
			_ = sendPattern(conn, size)
			_ = conn.CloseWrite()
		}()
		readPattern(conn).wantComplete(t, size)
	})
}

func TestAStreamThatLostDataToABlackholeIsReset(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), anyPort, rule(`for = "3s"`, `state = "blackhole"`))
		start, blackholed, untouched := time.Now(), w.dial(t), w.dial(t)
		_, _ = io.WriteString(blackholed, "into the void")
		if got := readPattern(blackholed); got.size > 0 || !isReset(got.err) {
			t.Errorf("got %+v", got)
		}
		wantAtLeast(t, start, 3*time.Second)
		w.awaitLog(t, "rule does not apply")
		echoes(t, untouched, "still here")
	})
}

func TestResetAndRefuseEndConnectionsWhileTheyLast(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		for state, want := range map[string]string{"reset": "reset", "refuse": "refused"} {
			w := p.start(t, serve(t, probe.Echo), `listen = "`+reserveAddress(t)+`"`, `protocol = "both"`,
				rule(`after = "1s"`, `for = "3s"`, `state = "`+state+`"`))
			readPattern(w.dial(t)).wantReset(t, 0)
			conn, err := probe.DialTCP(w.address, "")
			if err == nil {
				setUpConn(t, conn)
				err = readPattern(conn).err
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("a new connection got %v, want it %s", err, want)
			}
			w.awaitLog(t, "rule does not apply")
			echoes(t, w.dial(t), "back")
			echoes(t, w.dialUDP(t), "back")
		}
	})
}

func TestAClientsResetDuringAStallFreesBothSockets(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), `state = "stall"`)
		before, conn := w.Descriptors(), w.dial(t)
		must(t, sendPattern(conn, 1000))
		must(t, w.Await(func() bool { return w.Descriptors() >= before+2 }))
		abort(conn)
		must(t, w.Await(func() bool { return w.Descriptors() <= before }))
	})
}

func TestADeniedClientNeverReachesTheUpstream(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), `protocol = "both"`, `allow = ["127.0.0.0/24"]`, `deny = ["127.0.0.1"]`)
		send(t, w.dialUDP(t), []byte("?"))
		if !w.resetsNewConnection() {
			t.Error("a denied client was not reset")
		}
		w.awaitLog(t, "up.flow_refused=1")
		conn := w.dialFrom(t, "127.0.0.2")
		echoes(t, conn, "allowed")
		must(t, conn.Close())
		if log := w.stop(t); loggedCount(t, log, "connections") != 1 || loggedCount(t, log, "refused.denied") != 2 {
			t.Error("the counts are wrong")
		}
	})
}

func TestAnOutageReachesAConnectionInItsConnectDelay(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), anyPort, `connect_delay = "1h"`, rule(`after = "1s"`, `state = "reset"`))
		readPattern(w.dial(t)).wantReset(t, 0)
	})
}

func TestADuplicateDoesNotCountAsAReply(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		var first []byte
		conn := p.start(t, serve(t, probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			if first == nil {
				first = bytes.Clone(d)
				return
			}
			probe.Echo.UDP(socket, from, first)
			time.Sleep(50 * time.Millisecond)
			probe.Echo.UDP(socket, from, d)
		}}), udp, `udp_replies = 1`, `down.duplicate = "100%"`).dialUDP(t)
		d := distinctDatagrams(10, 20)
		send(t, conn, d...)
		wantDatagrams(t, conn, [][]byte{d[0], d[0], d[1], d[1]})
	})
}
