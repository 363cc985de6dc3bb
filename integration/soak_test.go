package integration

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

var (
	soakTime = flag.Duration("soak", 10*time.Second, "how long the soak runs")
	soakSeed = flag.Uint64("soak-seed", 1, "the seed of its choices")
)

// soakRate is the limit of the link that all uploads cross, whatever else changes.
const soakRate = 4e6

// soakPollers gives weir the same footprint on every machine.
const soakPollers = 4

// A soak is a weir under random traffic and random changes.
type soak struct {
	adminWeir
	soakHosts
	t         *testing.T
	ports     map[string]string // These are the listen addresses, by proxy name.
	upstreams [3]string         // The last upstream is stopped and restarted repeatedly.
	source    string            // This server sends endless data after a client's first byte.
	redis     string            // This is empty if redis-server is not installed.

	uploaded, downloaded     probe.Meter
	complete, cut, datagrams atomic.Int64
}

// soakHosts provides the addresses for a soak.
type soakHosts struct {
	clients string // Each client's address starts with this text.
	// newServer and newPort return a free address for a server, and for a proxy.
	newServer, newPort func() string
	// named returns a server's address in the form that weir's configuration uses.
	named func(address string) string
}

// steadyRate is the limit of a download that stays backlogged through the whole soak.
const steadyRate = 200e3

type soakRNG struct{ *rand.Rand }

func (rng soakRNG) pick(choices ...string) string { return choices[rng.IntN(len(choices))] }

// maybe returns one of the choices one time in four, and otherwise an empty line.
func (rng soakRNG) maybe(choices ...string) string {
	return rng.pick(rng.pick(choices...), "", "", "") + "\n"
}

func (rng soakRNG) sleep(ctx context.Context, most time.Duration) {
	select {
	case <-time.After(time.Duration(rng.Int64N(int64(most)))):
	case <-ctx.Done():
	}
}

// randomConfig returns a configuration with a random set of the features that keep data intact.
// If rng is nil, it returns the configuration without any of them.
func (s *soak) randomConfig(rng *soakRNG) string {
	var text strings.Builder
	add := func(choices ...string) {
		if rng != nil {
			text.WriteString(rng.maybe(choices...))
		}
	}
	text.WriteString("drain = '1s'\n")
	add("memory = '2MB'")
	for _, name := range []string{"ring", "front", "back", "forward"} {
		fmt.Fprintf(&text, "[proxy.%s]\nlisten = %q\n", name, s.ports[name])
		switch name {
		case "ring":
			fmt.Fprintf(&text, "link = 'wan'\nprotocol = 'both'\nupstream = ['%s']\n", strings.Join([]string{s.named(s.upstreams[0]), s.upstreams[1], s.named(s.upstreams[2])}, "', '"))
			add("duplicate = '5%'", "reorder = '5%'", "packet_rate = '500/s'", "udp_replies = 1", "overflow = 'drop-oldest'")
		case "front":
			fmt.Fprintf(&text, "upstream = %q\nsend_proxy_protocol = 'v2'\n", s.ports["back"])
			add("trace = 'trace'", "down.overflow = 'reset'\ndown.connection_rate = '2MB/s'")
		case "back":
			fmt.Fprintf(&text, "link = 'wan'\nupstream = %q\naccept_proxy_protocol = ['127.0.0.0/8', '192.0.2.0/24']\n", s.named(s.upstreams[0]))
			add("weight = 5", "guarantee = '1MB/s'")
		default:
			text.WriteString("link = 'wan'\nupstream = 'forward'\nallow = ['127.0.0.0/8', '192.0.2.0/24']\n")
			add("profile = 'fios'", "profile = 'lte'\nprofile_per = 'client'")
		}
		add("client_rate = '1MB/s'", "client_rate = '100kB/s'\nburst = '50kB'")
		add("delay = '10ms'", "delay = '50ms'\njitter = '20ms'", "loss = '1%'", "slice = '500B'", "close_delay = '50ms'", "connect_delay = '50ms'")
		add("sharing = 'fifo'", "client_prefix.ipv4 = 30", "idle_timeout = '500ms'", "deny = '"+s.clients+"3'")
		add("max_connections = 10", "max_client_connections = 3", "admit.limit = '20/s'", "admit = { limit = '50/s', algorithm = 'leaky-bucket' }")
		rule := fmt.Sprintf("[[proxy.%s.rule]]\n", name)
		add(rule+"chance = '20%'\ndown.cut_after = '30kB'", rule+"from = '"+s.clients+"2'\ntogether = true\nclient_rate = '500kB/s'",
			rule+"for = '100ms'\nevery = '700ms'\nstate = 'stall'", rule+"for = '50ms'\nevery = '900ms'\nstate = 'blackhole'")
	}
	// These settings affect the steady download's buckets, but none of them changes its rate.
	fmt.Fprintf(&text, "[proxy.steady]\nlisten = %q\nupstream = %q\nclient_prefix.ipv4 = 24\ndown.client_rate = '%.0fB/s'\n", s.ports["steady"], s.named(s.source), steadyRate)
	add("down.burst = '20kB'", "down.connection_rate = '1MB/s'", "down.rate = '1MB/s'", "sharing = 'fifo'")
	add("[[proxy.steady.rule]]\nfrom = '" + s.clients + "2'\ndown.burst = '64kB'")
	add("[[proxy.steady.rule]]\nfor = '50ms'\nevery = '100ms'\nup.delay = '1ms'")
	fmt.Fprintf(&text, "[link.wan]\nup.rate = '%.0fB/s'\n", soakRate)
	if s.redis != "" {
		add(fmt.Sprintf("cluster = true\n[cluster]\ninstances = 2\nredis = 'redis://%s'", s.redis))
	}
	add(proxyTable("passing", s.upstreams[0]))
	return text.String()
}

func (s *soak) change(ctx context.Context, rng soakRNG) {
	if rng.IntN(2) == 0 {
		s.write(s.t, s.randomConfig(&rng))
		s.mustCall(s.t, "POST", "/api/v1/reload", "")
	} else {
		patch := rng.pick(`"rate": "500kB/s"`, `"delay": "30ms"`, `"state": "stall"`, `"state": "reset"`, `"state": "refuse"`, `"profile": "cable"`)
		s.mustCall(s.t, "PATCH", "/api/v1/proxies/"+rng.pick("ring", "front", "back", "forward")+"?for=200ms", "{"+patch+"}")
	}
	s.mustCall(s.t, "GET", rng.pick("/metrics", "/api/v1/status"), "")
	rng.sleep(ctx, 500*time.Millisecond)
}

// handlers returns echo handlers that count the bytes they receive.
func (s *soak) handlers() probe.Handlers {
	return probe.Handlers{
		TCP: func(c *net.TCPConn) {
			_ = c.SetLinger(0) // A server that is stopped then resets its connections.
			if _, err := io.Copy(struct{ io.Writer }{c}, io.TeeReader(c, &s.uploaded)); err == nil {
				_ = c.SetLinger(-1)
			}
		},
		UDP: func(socket *net.UDPConn, from netip.AddrPort, datagram []byte) {
			s.uploaded.Add(len(datagram))
			probe.Echo.UDP(socket, from, datagram)
		},
	}
}

// stream sends data to an echo server, from a client that may abort or pause. The connection may
// be cut, but the bytes that arrive must be correct, and a clean end must follow the last byte.
func (s *soak) stream(ctx context.Context, rng soakRNG) {
	name, seed, size := rng.pick("ring", "front", "forward"), byte(rng.IntN(256)), rng.Int64N(1<<rng.IntN(22))
	conn, err := probe.DialTCP(s.ports[name], fmt.Sprint(s.clients, 2+rng.IntN(6)))
	if err != nil {
		rng.sleep(ctx, 50*time.Millisecond)
		return
	}
	defer abort(conn)
	defer context.AfterFunc(ctx, func() { abort(conn) })()
	_ = conn.SetDeadline(time.Now().Add(5 * waitTimeout))
	if name == "forward" {
		const established = "HTTP/1.1 200 Connection established\r\n\r\n"
		answer := make([]byte, len(established))
		fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\n\r\n", s.named(s.upstreams[1]))
		if _, _ = io.ReadFull(conn, answer); string(answer) != established {
			return
		}
	}
	sent := make(chan error, 1)
	go func() {
		_, err := io.CopyN(conn, probe.Pattern(seed), size)
		if err == nil {
			err = conn.CloseWrite()
		}
		sent <- err
	}()
	switch rng.IntN(10) {
	case 0:
		rng.sleep(ctx, 200*time.Millisecond)
		return
	case 1:
		rng.sleep(ctx, 3*time.Second)
	}

	got, err := probe.Verify(conn, seed)
	abort(conn)
	// If the write received the reset error, the read returned EOF instead.
	if failure := <-sent; err == nil && got != size {
		err = failure
	}
	switch {
	case err == nil && got == size:
		s.complete.Add(1)
	case err == nil, strings.Contains(err.Error(), "wrong bytes"), strings.Contains(err.Error(), "timeout"):
		s.t.Errorf("through %s came %d of %d bytes, and %v", name, got, size, err)
	default:
		s.cut.Add(1)
		rng.sleep(ctx, 50*time.Millisecond)
	}
}

// connectBriefly opens and closes a connection beside the steady download, as the same client.
func (s *soak) connectBriefly(ctx context.Context, rng soakRNG) {
	if conn, err := probe.DialTCP(s.ports["steady"], fmt.Sprint(s.clients, 2+rng.IntN(2))); err == nil {
		defer conn.Close()
	}
	rng.sleep(ctx, 300*time.Millisecond)
}

// startSteady begins the steady download, which lasts until ctx ends.
func (s *soak) startSteady(ctx context.Context, workers *sync.WaitGroup) {
	conn, err := probe.DialTCP(s.ports["steady"], s.clients+"4")
	must(s.t, err)
	context.AfterFunc(ctx, func() { abort(conn) })
	_, err = conn.Write([]byte("?"))
	must(s.t, err)
	_, err = conn.Read(make([]byte, 1))
	must(s.t, err)
	workers.Go(func() {
		if _, err := io.Copy(&s.downloaded, conn); ctx.Err() == nil {
			s.t.Errorf("the steady download ended with %v", err)
		}
	})
}

// wantSteady fails if the download fell short of its rate in any window. The margin is for
// a busy machine, because weir makes up for at most 100 ms of a late timer.
func (s *soak) wantSteady(start time.Time) (worst float64) {
	window := min(10*time.Second, *soakTime)
	worst = math.Inf(1)
	for at := time.Duration(0); at+window <= *soakTime; at += time.Second {
		worst = min(worst, float64(s.downloaded.Bytes(start.Add(at), start.Add(at+window)))/(steadyRate*window.Seconds()))
	}
	if worst < 0.8 {
		s.t.Errorf("for %v, the steady download had %.1f%% of its rate", window, 100*worst)
	}
	return worst
}

// numberedDatagram returns a datagram whose size and content are derived from number.
func numberedDatagram(number uint64) []byte {
	content := binary.BigEndian.AppendUint64(nil, number)
	return bytes.Repeat(content, 1+int(number*number%400))
}

// flow sends datagrams to an echo server. They may be lost, but none may be corrupted.
func (s *soak) flow(ctx context.Context, rng soakRNG) {
	conn, err := probe.DialUDP(s.ports["ring"], fmt.Sprint(s.clients, 2+rng.IntN(120)))
	if err != nil {
		s.t.Error(err)
		return
	}
	var reader sync.WaitGroup
	reader.Go(func() {
		probe.ReadDatagrams(conn, func(_ netip.AddrPort, got []byte) {
			s.datagrams.Add(1)
			if len(got) < 8 || !bytes.Equal(got, numberedDatagram(binary.BigEndian.Uint64(got))) {
				s.t.Errorf("a wrong datagram of %d bytes", len(got))
			}
		})
	})
	for first, i := uint64(rng.Uint32()), uint64(0); i < 1<<rng.IntN(8); i++ {
		_, _ = conn.Write(numberedDatagram(first + i)) // The port may be closed by state = "refuse".
	}
	rng.sleep(ctx, 100*time.Millisecond)
	_ = conn.Close()
	reader.Wait()
}

func (m adminWeir) gauge(t *testing.T, name string) float64 {
	t.Helper()
	value := regexp.MustCompile(`\n` + name + ` (\S+)`).FindStringSubmatch(m.mustCall(t, "GET", "/metrics", ""))
	n, err := strconv.ParseFloat(value[1], 64)
	must(t, err)
	return n
}

// A footprint is the resources that a weir process uses.
type footprint struct{ descriptors, goroutines, queued, heap float64 }

func (s *soak) footprint() footprint {
	live := s.gauge(s.t, "go_memstats_next_gc_bytes") / 2 // The GC's target is twice the live heap.
	return footprint{s.gauge(s.t, "process_open_fds"), s.gauge(s.t, "go_goroutines"), s.gauge(s.t, "weir_memory_bytes"), live}
}

func newSoak(t *testing.T, hosts soakHosts) *soak {
	t.Helper()
	s := &soak{t: t, soakHosts: hosts, ports: make(map[string]string)}
	for _, name := range []string{"ring", "front", "back", "forward", "steady"} {
		s.ports[name] = s.newPort()
	}
	s.upstreams = [...]string{serveAt(t, s.newServer(), s.handlers()).Addr, serveAt(t, s.newServer(), s.handlers()).Addr, s.newServer()}
	s.source = serveAt(t, s.newServer(), probe.Handlers{TCP: func(c *net.TCPConn) {
		if _, err := c.Read(make([]byte, 1)); err == nil {
			probe.Flood(c)
		}
	}}).Addr
	if _, err := exec.LookPath("redis-server"); err == nil {
		s.redis = s.newServer()
		redis, err := process.StartRedis(s.redis, "--protected-mode", "no")
		must(t, err)
		t.Cleanup(redis.Kill)
	}
	return s
}

// soakWrapper runs the rest of a command line with few descriptors.
var soakWrapper = []string{"sh", "-c", fmt.Sprintf(`ulimit -n 160 && GOMAXPROCS=%d exec "$@"`, soakPollers), "sh"}

func TestSoakOnLoopback(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		free := func() string { return reserveAddress(t) }
		s := newSoak(t, soakHosts{"127.0.0.", free, free, func(address string) string { return address }})
		s.file = filepath.Join(t.TempDir(), "weir.toml")
		s.write(t, s.randomConfig(nil))
		s.weir = launch(t, soakWrapper[0], append(soakWrapper[1:], weirBinary, "run", "--config", s.file, "--admin", "0", "--disable", string(p))...)
		s.admin = s.adminAddress(t, "admin.listen")
		s.run(p)
	})
}

func TestSoakAcrossAVeth(t *testing.T) {
	onTwoHosts(t, func(t *testing.T, far farSide) {
		port := 10_000 // No other program uses ports on these hosts.
		on := func(host string) func() string {
			return func() string { port++; return fmt.Sprint(host, ":", port) }
		}
		s := newSoak(t, soakHosts{"192.0.2.", on(nearHost), on(farHost), byName})
		s.adminWeir = far.startWithAdmin(t, s.randomConfig(nil), soakWrapper...)
		s.run(far.ioPath)
	})
}

func (s *soak) run(p ioPath) {
	t := s.t
	adminWeir{file: filepath.Join(filepath.Dir(s.file), "trace")}.write(t, "1\n1\n1\n5\n")
	before, start := s.footprint(), time.Now()
	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	defer stop()
	var workers sync.WaitGroup
	defer workers.Wait()
	seeds := rand.New(rand.NewPCG(*soakSeed, 0))
	startWorkers := func(n int, work func(context.Context, soakRNG)) {
		for range n {
			rng := soakRNG{rand.New(rand.NewPCG(seeds.Uint64(), 0))}
			workers.Go(func() {
				for ctx.Err() == nil && !t.Failed() {
					work(ctx, rng)
				}
			})
		}
	}
	s.startSteady(ctx, &workers)
	startWorkers(1, s.connectBriefly)
	startWorkers(24, s.stream)
	startWorkers(4, s.flow)
	startWorkers(1, s.change)
	startWorkers(1, func(ctx context.Context, rng soakRNG) {
		if server, err := probe.Serve(s.upstreams[2], s.handlers()); err == nil {
			rng.sleep(ctx, 10*time.Second)
			server.Close()
		}
		rng.sleep(ctx, 3*time.Second)
	})
	workers.Wait()

	// A window may also include data that was buffered earlier, in delay lines or behind stuck readers.
	const window, buffered = 20 * time.Second, 3 * soakRate
	wantNoFaster(t, start, s.uploaded.Total(), soakRate)
	for at := start; time.Since(at) > window; at = at.Add(time.Second) {
		if got := float64(s.uploaded.Bytes(at, at.Add(window))); got > soakRate*window.Seconds()+buffered {
			t.Fatalf("%.0f bytes in the %v from %v on", got, window, at.Sub(start))
		}
	}

	t.Logf("at worst, the steady download had %.1f%% of its rate", 100*s.wantSteady(start))

	s.write(t, strings.ReplaceAll(s.randomConfig(nil), "link = ", "idle_timeout = '1s'\nlink = "))
	s.mustCall(t, "POST", "/api/v1/reload", "")
	after := s.awaitBaseline(before, p)
	t.Logf("%d streams were whole and %d cut, %d datagrams came back, and %d MB went up, under %.0f reloads; before %v, after %v",
		s.complete.Load(), s.cut.Load(), s.datagrams.Load(), s.uploaded.Total()/1e6, s.gauge(s.t, `weir_config_reloads_total{result="success"}`), before, after)
	if s.complete.Load() == 0 || s.datagrams.Load() == 0 {
		t.Error("nothing came through")
	}
	s.stop(t)
}

// awaitBaseline waits until weir's footprint is back to its value before the soak. The heap shrinks
// only in a garbage collection, which the allocations of repeated metrics requests bring about.
func (s *soak) awaitBaseline(before footprint, p ioPath) footprint {
	s.t.Helper()
	// Some memory is never freed once it is allocated: the Bloom filters against floods, the
	// compressors for the metrics, and each poller's datagram buffers.
	heap := before.heap + 8e6
	if p == fast {
		heap += soakPollers * 4.4e6
	}
	for deadline := time.Now().Add(2 * waitTimeout); ; time.Sleep(20 * time.Millisecond) {
		now := s.footprint()
		if now.descriptors <= before.descriptors && now.goroutines <= before.goroutines && now.queued == 0 && now.heap < heap {
			return now
		} else if time.Now().After(deadline) {
			s.t.Fatalf("before %+v, and after %+v:\n%s", before, now, s.command(s.t, "status", 0))
		}
	}
}
