package integration

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/ipv4"

	"github.com/weir/weir/internal/probe"
)

// proxy returns a copy of w whose address is that of the named proxy.
func (w weir) proxy(t *testing.T, name string) weir {
	t.Helper()
	line := regexp.MustCompile(`msg=listening proxy=` + name + ` .*listen=(\S+) `)
	must(t, w.Await(func() bool { return line.MatchString(w.Output()) }))
	return weir{w.Process, line.FindStringSubmatch(w.Output())[1]}
}

func TestProxiesOnALinkAddUpToItsRate(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 300_000
		uploaded := make(chan readResult, 1)
		w := p.start(t, serveFile(t, size), `listen = 0`, `link = "wan"`, `down.guarantee = "100kB/s"`,
			`[proxy.facing]`, `listen = 0`, `link = "wan"`, `link_reverse = true`, `weight = 2`,
			fmt.Sprintf("upstream = %q", serveTCP(t, func(c *net.TCPConn) { uploaded <- readPattern(c) })),
			`[link.wan]`, `down.rate = "1MB/s"`, `up.rate = "1B/s"`)
		start, upload := time.Now(), w.proxy(t, "facing").dial(t)
		var transfers sync.WaitGroup
		transfers.Go(func() { _, _ = sendPattern(upload, size), upload.CloseWrite() })
		readPattern(w.dial(t)).wantComplete(t, size)
		receive(t, uploaded).wantComplete(t, size)
		transfers.Wait()
		wantNoFaster(t, start, 2*size, 1e6)
	})
}

// serveCounted starts an echo server that counts its TCP connections.
func serveCounted(t *testing.T, connections *atomic.Int64) string {
	t.Helper()
	return serve(t, probe.Handlers{UDP: probe.Echo.UDP, TCP: func(c *net.TCPConn) {
		connections.Add(1)
		probe.Echo.TCP(c)
	}})
}

func TestWhatIsNotAdmittedNeverReachesTheUpstream(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		for _, algorithm := range []string{"token-bucket", "fixed-window", "sliding-log", "sliding-counter"} {
			var reached atomic.Int64
			w := p.start(t, serveCounted(t, &reached), `protocol = "both"`, `admit.limit = "2/h"`, `admit.algorithm = "`+algorithm+`"`)
			first, flow := w.dial(t), w.dialUDP(t)
			echoes(t, first, "first")
			echoes(t, flow, "second")
			if !w.resetsNewConnection() {
				t.Errorf("%s admitted a third", algorithm)
			}
			echoes(t, flow, "a flow is admitted once")
			other := w.dialFrom(t, "127.0.0.2")
			echoes(t, other, "another client")
			_, _ = first.Close(), other.Close()
			if log := w.stop(t); loggedCount(t, log, "refused.not_admitted") != 1 || reached.Load() != 2 {
				t.Errorf("under %s, %d reached the upstream", algorithm, reached.Load())
			}
		}
	})
}

func TestALeakyBucketAdmitsAtAnEvenPace(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), `protocol = "both"`, `admit = { algorithm = "leaky-bucket", limit = "5/s", per = "proxy" }`)
		start := time.Now()
		conns := []net.Conn{w.dial(t), w.dial(t), w.dial(t)}
		for _, conn := range conns {
			echoes(t, conn, "in turn")
		}
		echoes(t, w.dialUDP(t), "and a flow")
		wantAtLeast(t, start, 600*time.Millisecond)
	})
}

func TestAClientsConnectionLimitHoldsAndARuleChangesIt(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		var reached atomic.Int64
		w := p.start(t, serveCounted(t, &reached), anyPort, `max_client_connections = 1`,
			rule(`from = "127.0.0.2"`, `max_client_connections = 3`))
		only := w.dial(t)
		echoes(t, only, "one")
		if !w.resetsNewConnection() {
			t.Error("a second got in")
		}
		for range 3 {
			echoes(t, w.dialFrom(t, "127.0.0.2"), "three")
		}
		must(t, only.CloseWrite())
		_, _ = io.Copy(io.Discard, only)
		w.awaitLog(t, "client_full=1")
		if reached.Load() != 4 {
			t.Errorf("%d reached the upstream", reached.Load())
		}
	})
}

var sources = flag.Int("sources", 100_000, "how many addresses flood")

func TestAFloodOfOneShotSourcesEvictsNoFlow(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		var quietSource atomic.Pointer[netip.AddrPort] // This is the quiet flow's address, as the upstream sees it.
		var moved atomic.Bool
		w := p.startWithAdmin(t, "", proxyTable("test", serve(t, probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			if string(d) == "quiet" && !quietSource.CompareAndSwap(nil, &from) && *quietSource.Load() != from {
				moved.Store(true)
			}
			probe.Echo.UDP(socket, from, d)
		}}), `protocol = "udp"`, `max_connections = 500`, `client_rate = "100mbit"`, `idle_timeout = "1h"`)+adminTable)
		// The garbage collector's goal is twice the live heap. The resident size would also
		// count the race detector's memory, which follows the peaks of the garbage.
		heapGoal := func() int64 { return int64(w.gauge(t, "go_memstats_next_gc_bytes")) }
		busy, quiet := w.dialUDP(t), w.dialUDPFrom(t, "127.0.0.2")
		echoes(t, quiet, "quiet")
		echoes(t, quiet, "quiet")

		socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		defer socket.Close()
		flood, to := ipv4.NewPacketConn(socket), net.UDPAddrFromAddrPort(netip.MustParseAddrPort(w.address))
		var early int64
		for i := range *sources {
			if i%100 == 0 { // Waiting for the echo also paces the flood, so that weir can read all of it.
				must(t, busy.SetDeadline(time.Now().Add(waitTimeout)))
				echoes(t, busy, "busy")
			}
			if i == *sources/4 {
				early = heapGoal()
			}
			_, err := flood.WriteTo([]byte("?"), &ipv4.ControlMessage{Src: net.IPv4(127, byte(1+i>>16), byte(i>>8), byte(i))}, to)
			must(t, err)
		}

		newClient := w.dialUDPFrom(t, "127.0.0.3")
		send(t, newClient, []byte("retry"))
		echoes(t, busy, "so that the two are not read as one try")
		echoes(t, newClient, "retry")
		must(t, quiet.SetDeadline(time.Now().Add(waitTimeout)))
		echoes(t, quiet, "quiet")
		late, log := heapGoal(), w.stop(t)
		t.Logf("%d MB after a quarter, and %d MB at the end", early>>20, late>>20)
		if unseen := loggedCount(t, log, "refused.unseen"); moved.Load() || unseen < int64(*sources)/2 || late > early+64<<20 {
			t.Errorf("%d were turned away; the quiet flow was displaced: %t", unseen, moved.Load())
		}
	})
}
