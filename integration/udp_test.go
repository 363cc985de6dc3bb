package integration

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/probe"
)

const udp = `protocol = "udp"`

var queries = flag.Int("queries", 3000, "how many DNS-like queries to send, at up to 5000 a second")

// collect starts an upstream that passes on what it gets.
func collect(t *testing.T) (string, <-chan []byte) {
	t.Helper()
	got := make(chan []byte, 1000)
	return serve(t, probe.Handlers{UDP: func(_ *net.UDPConn, _ netip.AddrPort, d []byte) { got <- bytes.Clone(d) }}), got
}

func send(t *testing.T, conn net.Conn, datagrams ...[]byte) {
	t.Helper()
	for _, d := range datagrams {
		_, err := conn.Write(d)
		must(t, err)
	}
}

// distinct returns datagrams of the given sizes, each with other contents.
func distinct(sizes ...int) (datagrams [][]byte) {
	pattern := probe.Pattern(2)
	for _, size := range sizes {
		d := make([]byte, size)
		_, _ = pattern.Read(d)
		datagrams = append(datagrams, d)
	}
	return datagrams
}

func wantDatagrams(t *testing.T, conn net.Conn, want [][]byte) {
	t.Helper()
	buf := make([]byte, 1<<16)
	for i, d := range want {
		if n, err := conn.Read(buf); err != nil || !bytes.Equal(buf[:n], d) {
			t.Fatalf("datagram %d has %d bytes, and is not the %d that were sent: %v", i, n, len(d), err)
		}
	}
}

// count returns a figure of the line that weir logs at its end.
func count(t *testing.T, log, key string) int64 {
	t.Helper()
	m := regexp.MustCompile(`msg=stopped.* ` + regexp.QuoteMeta(key) + `=(\d+)`).FindStringSubmatch(log)
	if m == nil {
		return 0
	}
	n, err := strconv.ParseInt(m[1], 10, 64)
	must(t, err)
	return n
}

func needsIPv6(t *testing.T) {
	t.Helper()
	server, err := probe.Serve("[::1]:0", probe.Handlers{})
	if err != nil {
		t.Skip("there is no IPv6 loopback:", err)
	}
	server.Close()
}

func TestAWildcardAnswersFromTheAddressThatWasWrittenTo(t *testing.T) {
	needsLinux(t)
	needsIPv6(t)
	onEachPath(t, func(t *testing.T, p path) {
		for listen, hosts := range map[string][]string{"0.0.0.0:0": {"127.0.0.2", "127.0.0.3"}, ":0": {"127.0.0.2", "::1"}, "[::1]:0": {"::1"}} {
			w := p.start(t, serveAt(t, "[::1]:0", probe.Echo).Addr, `protocol = "both"`, `listen = "`+listen+`"`)
			_, port, _ := net.SplitHostPort(w.address)
			for _, host := range hosts {
				w.address = net.JoinHostPort(host, port)
				echoes(t, w.dialUDP(t), "a connected socket hears only that address")
				echoes(t, w.dial(t), "and TCP has the same port")
			}
		}
	})
}

func TestDatagramsOfEverySizePassWholeAndInOrder(t *testing.T) {
	onEachPath(t, func(t *testing.T, p path) {
		// Runs of one size, with shorter, longer and empty ones between, make trains.
		datagrams := distinct(0, 1, 1501, 8193, 65507, 0, 0, 1200, 1200, 1200, 7, 1200, 1200, 0, 1200, 1300, 30_000, 30_000, 30_000, 1)
		upstream := serve(t, probe.Echo)
		for _, limit := range []string{``, `rate = "2MB/s"`, `connection_rate = "1gbit"` + "\n" + `burst = "100B"`, `packet_rate = "200/s"`} {
			for _, host := range []string{upstream, strings.Replace(upstream, "127.0.0.1", "localhost", 1)} {
				conn := p.start(t, host, udp, `queue = "1MB"`, limit).dialUDP(t)
				send(t, conn, datagrams...)
				wantDatagrams(t, conn, datagrams)
			}
		}
	})
}

func TestAVideoFrameIsSmoothedNotDropped(t *testing.T) {
	onEachPath(t, func(t *testing.T, p path) {
		upstream, got := collect(t)
		frame := distinct(slices.Repeat([]int{1200}, 30)...)
		w, start := p.start(t, upstream, udp, `rate = "3mbit"`), time.Now()
		send(t, w.dialUDP(t), frame...)
		for i, want := range frame {
			if !bytes.Equal(receive(t, got), want) {
				t.Fatalf("datagram %d is not the one that was sent", i)
			}
		}
		wantNoFaster(t, start, 30*1200, 375e3)
		if log := w.stop(t); count(t, log, "up.datagrams") != 30 || len(got) > 0 {
			t.Error("more or fewer than 30 were delivered")
		}
	})
}

func TestOverloadIsDeliveredInOrderAndEveryDropIsCounted(t *testing.T) {
	needsLinux(t) // elsewhere the kernel's drops are not known
	onEachPath(t, func(t *testing.T, p path) {
		for _, overflow := range []string{"drop", "drop-oldest"} {
			var tally probe.Tally
			upstream := serve(t, probe.Handlers{UDP: func(_ *net.UDPConn, _ netip.AddrPort, d []byte) { tally.Take(d, 500) }})
			w, start := p.start(t, upstream, udp, `rate = "200kB/s"`, `overflow = "`+overflow+`"`), time.Now()
			sending, stop := context.WithTimeout(t.Context(), 700*time.Millisecond)
			sent := probe.Sender{Size: 500, PerSecond: 2000}.Send(sending, w.dialUDP(t))
			stop()
			w.awaitLog(t, "up.queue_full=")
			wantNoFaster(t, start, tally.Total(), 200e3)

			log := w.stop(t)
			delivered, dropped := count(t, log, "up.datagrams"), count(t, log, "up.dropped")
			for deadline := time.Now().Add(patience); tally.Total() < 500*delivered && time.Now().Before(deadline); {
				time.Sleep(time.Millisecond)
			}
			if received, misplaced := tally.Counts(); received != delivered || delivered+dropped != sent || misplaced > 0 {
				t.Errorf("%d were sent and %d received, %d of them out of order", sent, received, misplaced)
			}
		}
	})
}

func TestAnUpstreamThatReturnsMissesNothing(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p path) {
		address := reserveAddress(t)
		w := p.start(t, address, udp)
		conn := w.dialUDP(t)
		send(t, conn, []byte("into the void"))
		w.awaitLog(t, "connection refused")
		serveAt(t, address, probe.Echo)
		echoes(t, conn, "the very next one")
	})
}

func TestAReplyToAClosedPortStopsNothing(t *testing.T) {
	onEachPath(t, func(t *testing.T, p path) {
		gone := make(chan struct{})
		w := p.start(t, serve(t, probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			<-gone
			probe.Echo.UDP(socket, from, d)
		}}), udp)
		stays, leaves := w.dialUDP(t), w.dialUDP(t)
		send(t, leaves, distinct(10, 10, 10)...)
		must(t, leaves.Close())
		close(gone)
		echoes(t, stays, "one")
		echoes(t, stays, "two")
	})
}

func TestQueriesFromEverNewPortsAreAllAnswered(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p path) {
		// The limit makes flows give way after a fraction of a second, as they do
		// after some seconds under an ordinary one.
		limit := fmt.Sprintf(`ulimit -n %d; exec "$0" "$@"`, min(*queries/4, 16_000))
		w := launch(t, "sh", append([]string{"-c", limit, weirBinary}, p.arguments(t, serve(t, probe.Echo), `protocol = "both"`)...)...)

		var group errgroup.Group
		group.SetLimit(32)
		start := time.Now()
		for i := range *queries {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / 5000)))
			group.Go(func() error { return query(w.address, i) })
			if i%1000 == 999 && !works(w.address) {
				t.Error("TCP did not get in")
			}
		}
		must(t, group.Wait())
		t.Logf("%d queries in %v", *queries, time.Since(start))
	})
}

func query(address string, number int) error {
	conn, err := probe.DialUDP(address, "")
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	question, answer := strconv.Itoa(number), make([]byte, 64)
	_, _ = conn.Write([]byte(question))
	if n, err := conn.Read(answer); string(answer[:n]) != question {
		return fmt.Errorf("query %s got %q: %w", question, answer[:n], err)
	}
	return nil
}

func TestALightFlowLosesNothingBesideAFlood(t *testing.T) {
	onEachPath(t, func(t *testing.T, p path) {
		w := p.start(t, serve(t, probe.Echo), udp, `rate = "100kB/s"`)
		flood, light := w.dialUDP(t), w.dialUDP(t)
		for range 30 {
			// The answer shows that weir has read the flood, so the kernel drops none.
			send(t, flood, slices.Repeat(distinct(1000), 40)...)
			echoes(t, light, strings.Repeat("light", 200))
		}
		w.awaitLog(t, "up.queue_full=")
	})
}
