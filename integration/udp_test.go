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

// serveCollector starts an upstream that sends each datagram that it receives to the returned channel.
func serveCollector(t *testing.T) (string, <-chan []byte) {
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

// distinctDatagrams returns datagrams of the given sizes, each with different contents.
func distinctDatagrams(sizes ...int) (datagrams [][]byte) {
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

// loggedCount returns a counter from the line that weir logs when it stops.
func loggedCount(t *testing.T, log, key string) int64 {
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
	onEachPath(t, func(t *testing.T, p ioPath) {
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
	onEachPath(t, func(t *testing.T, p ioPath) {
		// Runs of equal sizes form GSO batches. Shorter, longer and empty datagrams separate the runs.
		datagrams := distinctDatagrams(0, 1, 1501, 8193, 65507, 0, 0, 1200, 1200, 1200, 7, 1200, 1200, 0, 1200, 1300, 30_000, 30_000, 30_000, 1)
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
	onEachPath(t, func(t *testing.T, p ioPath) {
		upstream, got := serveCollector(t)
		frame := distinctDatagrams(slices.Repeat([]int{1200}, 30)...)
		w, start := p.start(t, upstream, udp, `rate = "3mbit"`), time.Now()
		send(t, w.dialUDP(t), frame...)
		for i, want := range frame {
			if !bytes.Equal(receive(t, got), want) {
				t.Fatalf("datagram %d is not the one that was sent", i)
			}
		}
		wantNoFaster(t, start, 30*1200, 375e3)
		if log := w.stop(t); loggedCount(t, log, "up.datagrams") != 30 || len(got) > 0 {
			t.Error("more or fewer than 30 were delivered")
		}
	})
}

func TestOverloadIsDeliveredInOrderAndEveryDropIsCounted(t *testing.T) {
	needsLinux(t) // Other systems do not report the kernel's drops.
	onEachPath(t, func(t *testing.T, p ioPath) {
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
			delivered, dropped := loggedCount(t, log, "up.datagrams"), loggedCount(t, log, "up.dropped")
			for deadline := time.Now().Add(waitTimeout); tally.Total() < 500*delivered && time.Now().Before(deadline); {
				time.Sleep(time.Millisecond)
			}
			if received, outOfOrder := tally.Counts(); received != delivered || delivered+dropped != sent || outOfOrder > 0 {
				t.Errorf("%d were sent and %d received, %d of them out of order", sent, received, outOfOrder)
			}
		}
	})
}

func TestARestartedUpstreamMissesNoDatagram(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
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
	onEachPath(t, func(t *testing.T, p ioPath) {
		gone := make(chan struct{})
		w := p.start(t, serve(t, probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			<-gone
			probe.Echo.UDP(socket, from, d)
		}}), udp)
		stays, leaves := w.dialUDP(t), w.dialUDP(t)
		send(t, leaves, distinctDatagrams(10, 10, 10)...)
		must(t, leaves.Close())
		close(gone)
		echoes(t, stays, "one")
		echoes(t, stays, "two")
	})
}

func TestQueriesFromManySourcePortsAreAllAnswered(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		// With so few descriptors, idle flows are evicted after a fraction of a second. Under an
		// ordinary limit, the same happens after some seconds.
		limit := fmt.Sprintf(`ulimit -n %d; exec "$0" "$@"`, min(*queries/4, 16_000))
		w := launch(t, "sh", append([]string{"-c", limit, weirBinary}, p.arguments(t, serve(t, probe.Echo), `protocol = "both"`)...)...)

		var group errgroup.Group
		group.SetLimit(32)
		start := time.Now()
		for i := range *queries {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / 5000)))
			group.Go(func() error { return query(w.address, i) })
			if i%1000 == 999 && !echoWorks(w.address) {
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
	_ = conn.SetDeadline(time.Now().Add(waitTimeout))
	question, answer := strconv.Itoa(number), make([]byte, 64)
	_, _ = conn.Write([]byte(question))
	if n, err := conn.Read(answer); string(answer[:n]) != question {
		return fmt.Errorf("query %s got %q: %w", question, answer[:n], err)
	}
	return nil
}

func TestALightFlowLosesNothingBesideAFlood(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), udp, `rate = "100kB/s"`)
		flood, light := w.dialUDP(t), w.dialUDP(t)
		for range 30 {
			// The answer shows that weir has read the flood, so the kernel drops none.
			send(t, flood, slices.Repeat(distinctDatagrams(1000), 40)...)
			echoes(t, light, strings.Repeat("light", 200))
		}
		w.awaitLog(t, "up.queue_full=")
	})
}
