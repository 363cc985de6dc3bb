package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2/client"

	"github.com/weir/weir/internal/probe"
)

// A compatServer is weir running as a Toxiproxy-compatible server, with Toxiproxy's own Go client.
type compatServer struct {
	adminWeir // Its admin address is that of the Toxiproxy API.
	*toxiproxy.Client
}

func (p ioPath) startCompat(t *testing.T, args ...string) compatServer {
	t.Helper()
	needsLinux(t)
	w := weir{Process: spawn(t, weirBinary, append([]string{"toxiproxy", "-host", "127.0.0.1", "-port=0", "--disable", string(p)}, args...)...)}
	api := w.adminAddress(t, "toxiproxy")
	return compatServer{adminWeir{weir: w, admin: api}, toxiproxy.NewClient(api)}
}

// A compatProxy is a proxy that was created through the Toxiproxy API.
type compatProxy struct {
	weir
	*toxiproxy.Proxy
	api adminWeir
}

func (s compatServer) create(t *testing.T, name, upstream string) compatProxy {
	t.Helper()
	p, err := s.CreateProxy(name, anyAddress, upstream)
	must(t, err)
	return compatProxy{weir{s.Process, p.Listen}, p, s.adminWeir}
}

// anyAddress has an IP address that outgoing sockets do not use, so that none of them takes a
// port while its proxy is disabled.
const anyAddress = "127.0.0.8:0"

type attributes = toxiproxy.Attributes

func (p compatProxy) add(t *testing.T, name, kind, stream string, a attributes) {
	t.Helper()
	_, err := p.AddToxic(name, kind, stream, 1, a)
	must(t, err)
}

func (p compatProxy) update(t *testing.T, name string, a attributes) {
	t.Helper()
	_, err := p.UpdateToxic(name, -1, a)
	must(t, err)
}

// awaitReceived waits until weir has read a total of n bytes from the upstream.
func (p compatProxy) awaitReceived(t *testing.T, n int) {
	t.Helper()
	line := regexp.MustCompile(fmt.Sprintf(`received_bytes_total{direction="downstream".* %d\n`, n))
	must(t, p.Await(func() bool { return line.MatchString(p.api.mustCall(t, "GET", "/metrics", "")) }))
}

// withCompatProxy runs a test on each path, with a proxy in front of an upstream.
func withCompatProxy(t *testing.T, upstream probe.Handlers, test func(*testing.T, compatProxy)) {
	t.Helper()
	onEachPath(t, func(t *testing.T, p ioPath) {
		test(t, p.startCompat(t, "-proxy-metrics").create(t, "test", serve(t, upstream)))
	})
}

func TestToxiproxysClientManagesProxies(t *testing.T) {
	onEachPath(t, func(t *testing.T, mode ioPath) {
		s, echo := mode.startCompat(t, "-proxy-metrics", "--admin", "0"), serve(t, probe.Echo)
		version, err := s.Version()
		must(t, err)
		if !strings.Contains(string(version), `"2.12.0"`) {
			t.Errorf("the version is %s", version)
		}
		p := s.create(t, "db", echo)
		conn := p.dial(t)
		echoes(t, conn, "12345")
		populated, err := s.Populate([]toxiproxy.Proxy{{Name: "db", Listen: p.Listen, Upstream: echo, Enabled: true}, {Name: "off", Listen: anyAddress, Upstream: echo}})
		must(t, err)
		if len(populated) != 2 || populated[1].Enabled {
			t.Errorf("it populated %+v", populated)
		}
		echoes(t, conn, "678")
		adminWeir{admin: s.adminAddress(t, "admin.listen")}.command(t, "status", 0, "db 1 down")

		must(t, p.Disable())
		readPattern(conn).wantComplete(t, 0)
		if _, err := probe.DialTCP(p.Listen, ""); err == nil {
			t.Error("its port is open")
		}
		must(t, s.ResetState())
		conn = p.dial(t)
		echoes(t, conn, "90")
		metrics := `toxiproxy_proxy_sent_bytes_total{direction="upstream",listener="` + p.Listen + `",proxy="db",upstream="` + echo + `"} 10`
		must(t, s.Await(func() bool { return strings.Contains(s.mustCall(t, "GET", "/metrics", ""), metrics) }))

		p.Enabled, p.Upstream = true, serveFile(t, 7)
		must(t, p.Save())
		readPattern(conn).wantComplete(t, 0)
		readPattern(p.dial(t)).wantComplete(t, 7)

		must(t, p.Delete())
		all, err := s.Proxies()
		must(t, err)
		if len(all) != 1 || !all["off"].Enabled {
			t.Errorf("there are %+v", all)
		}
		if _, err := s.Proxy("db"); err == nil || err.Error() != "HTTP 404: proxy not found" {
			t.Errorf("got %v", err)
		}
	})
}

func TestLatenciesAddUpAndTheirRemovalLosesNothing(t *testing.T) {
	withCompatProxy(t, probe.Echo, func(t *testing.T, p compatProxy) {
		conn := p.dial(t)
		p.add(t, "a", "latency", "upstream", attributes{"latency": 100})
		p.add(t, "b", "latency", "upstream", attributes{"latency": 150, "jitter": 50})
		p.add(t, "", "latency", "", attributes{"jitter": 5})
		p.add(t, "", "noop", "", nil)
		start := time.Now()
		echoes(t, conn, "late")
		wantAtLeast(t, start, 200*time.Millisecond)

		p.update(t, "a", attributes{"latency": int64(1) << 62})
		must(t, sendPattern(conn, 50_000))
		must(t, conn.CloseWrite())
		time.Sleep(50 * time.Millisecond)
		must(t, p.RemoveToxic("a"))
		readPattern(conn).wantComplete(t, 50_000)
		toxics, err := p.Toxics()
		must(t, err)
		if len(toxics) != 3 || toxics[1].Name != "latency_downstream" {
			t.Errorf("there are %+v", toxics)
		}
	})
}

func TestBandwidthIsForEachConnectionUnlessSharedAndZeroStalls(t *testing.T) {
	const size = 100_000
	withCompatProxy(t, probe.Handlers{TCP: func(c *net.TCPConn) { _ = sendPattern(c, size) }}, func(t *testing.T, p compatProxy) {
		download := func(n int) {
			var all sync.WaitGroup
			for range n {
				conn := p.dial(t)
				all.Go(func() { readPattern(conn).wantComplete(t, size) })
			}
			all.Wait()
		}
		p.add(t, "b", "bandwidth", "downstream", attributes{"rate": 500})
		p.add(t, "wider", "bandwidth", "downstream", attributes{"rate": 5000})
		start := time.Now()
		download(1)
		wantNoFaster(t, start, size, 500e3)

		p.update(t, "b", attributes{"shared": true})
		start = time.Now()
		download(4)
		wantNoFaster(t, start, 4*size, 500e3)

		p.update(t, "b", attributes{"rate": 0})
		conn := p.dial(t)
		must(t, conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
		if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("at a rate of 0, %d bytes and %v", n, err)
		}
		must(t, conn.SetReadDeadline(time.Now().Add(waitTimeout)))
		must(t, p.RemoveToxic("b"))
		readPattern(conn).wantComplete(t, size)
	})
}

func TestTimeoutDiscardsAndThenCloses(t *testing.T) {
	withCompatProxy(t, probe.Echo, func(t *testing.T, p compatProxy) {
		idle := p.dial(t)
		echoes(t, idle, "before")
		p.add(t, "t", "timeout", "downstream", nil)
		halfClosed := p.dial(t)
		if got, err := sendAndReadAll(halfClosed, "eaten"); got != "" || err != nil {
			t.Errorf("the upstream's close came as %q and %v", got, err)
		}
		for _, toxicity := range []float32{0, 1} {
			_, err := p.UpdateToxic("t", toxicity, nil)
			must(t, err)
			if toxicity == 0 {
				echoes(t, idle, "spared")
			}
		}
		must(t, p.RemoveToxic("t"))
		readPattern(idle).wantComplete(t, 0)

		p.add(t, "t", "timeout", "downstream", attributes{"timeout": 1000})
		start, conn := time.Now(), p.dial(t)
		must(t, sendPattern(conn, 100))
		readPattern(conn).wantComplete(t, 0)
		wantAtLeast(t, start, time.Second)
	})
}

func TestResetPeerWaitsForDataOrTheEnd(t *testing.T) {
	withCompatProxy(t, probe.Echo, func(t *testing.T, p compatProxy) {
		for _, stream := range []string{"upstream", "downstream"} {
			p.add(t, "r", "reset_peer", stream, attributes{"timeout": 100})
			spared, writes, ends := p.dial(t), p.dial(t), p.dial(t)
			time.Sleep(200 * time.Millisecond)
			start := time.Now()
			must(t, errors.Join(sendPattern(writes, 10), ends.CloseWrite()))
			readPattern(writes).wantReset(t, 0)
			wantAtLeast(t, start, 100*time.Millisecond)
			readPattern(ends).wantReset(t, 0)
			must(t, p.RemoveToxic("r"))
			echoes(t, spared, "it had sent nothing")
		}
	})
}

func TestAResetThatIsUnderWayOutlastsAChange(t *testing.T) {
	withCompatProxy(t, probe.Echo, func(t *testing.T, p compatProxy) {
		for i, change := range []func(){
			func() { p.update(t, "r", attributes{"timeout": 1}) },
			func() { must(t, p.RemoveToxic("r")) },
		} {
			_ = p.RemoveToxic("r") // The toxic does not exist the first time.
			p.add(t, "r", "reset_peer", "downstream", attributes{"timeout": 1 << 40})
			conn := p.dial(t)
			_, err := conn.Write([]byte("?"))
			must(t, err)
			p.awaitReceived(t, i+1)
			change()
			readPattern(conn).wantReset(t, 0)
		}
	})
}

func TestACutLetsTheOtherDirectionFinishAndWaitsForSlowClose(t *testing.T) {
	onEachPath(t, func(t *testing.T, mode ioPath) {
		uploaded := make(chan readResult, 1)
		p := mode.startCompat(t).create(t, "test", serveTCP(t, func(c *net.TCPConn) {
			var first [1]byte
			_, _ = c.Read(first[:])
			_ = sendPattern(c, 100)
			uploaded <- readPattern(io.MultiReader(bytes.NewReader(first[:]), c))
		}))
		p.add(t, "", "bandwidth", "upstream", attributes{"rate": 1})
		p.add(t, "", "limit_data", "downstream", attributes{"bytes": 5})
		p.add(t, "", "slow_close", "downstream", attributes{"delay": 500})
		start, conn := time.Now(), p.dial(t)
		must(t, sendPattern(conn, 300))
		receive(t, uploaded).wantComplete(t, 300)
		wantAtLeast(t, start, 290*time.Millisecond)
		readPattern(conn).wantComplete(t, 5)
		wantAtLeast(t, start, 500*time.Millisecond)
	})
}

func TestLimitDataCountsFromWhenItWasAdded(t *testing.T) {
	withCompatProxy(t, probe.Echo, func(t *testing.T, p compatProxy) {
		conn := p.dial(t)
		echoes(t, conn, "not counted")
		p.add(t, "l", "limit_data", "downstream", attributes{"bytes": 10})
		echoes(t, conn, "1234")
		p.add(t, "later", "limit_data", "downstream", attributes{"bytes": 1000})
		p.update(t, "l", attributes{"bytes": 1003})
		must(t, sendPattern(conn, 2000))
		readPattern(conn).wantComplete(t, 999)

		p.update(t, "l", attributes{"bytes": 0})
		if got, err := sendAndReadAll(p.dial(t), "none"); got != "" || err != nil {
			t.Errorf("under a limit of 0 came %q and %v", got, err)
		}
	})
}

func TestSlicerSlowCloseAndLossKeepTheStreamWhole(t *testing.T) {
	const size = 20_000
	withCompatProxy(t, probe.Handlers{TCP: func(c *net.TCPConn) { _ = sendPattern(c, size) }}, func(t *testing.T, p compatProxy) {
		for _, c := range []struct {
			kind       string
			attributes attributes
			least      time.Duration
		}{
			{"slicer", attributes{"average_size": 150, "size_variation": 50, "delay": 2000}, 200 * time.Millisecond},
			{"slow_close", attributes{"delay": 200}, 200 * time.Millisecond},
			{"packet_loss", attributes{"loss_rate": 0.5, "correlation": 0.1}, 50 * time.Millisecond},
		} {
			p.add(t, c.kind, c.kind, "downstream", c.attributes)
			start := time.Now()
			readPattern(p.dial(t)).wantComplete(t, size)
			wantAtLeast(t, start, c.least)
			must(t, p.RemoveToxic(c.kind))
		}
		p.add(t, "", "slicer", "", attributes{"average_size": 1000, "delay": 10_000})
		p.add(t, "", "latency", "", attributes{"latency": 10})
		start := time.Now()
		readPattern(p.dial(t)).wantComplete(t, size)
		wantAtLeast(t, start, 200*time.Millisecond)
	})
}

func TestToxicityPicksTheSameConnectionsUnderASeed(t *testing.T) {
	t.Parallel()
	upstream := serveFile(t, 10)
	picked := func(seed string) (cut []bool) {
		p := fast.startCompat(t, "-seed", seed).create(t, "test", upstream)
		_, err := p.AddToxic("", "limit_data", "", 0.5, attributes{"bytes": 1})
		must(t, err)
		for range 64 {
			got, _ := io.ReadAll(p.dial(t))
			cut = append(cut, len(got) == 1)
		}
		return cut
	}
	first := picked("7")
	if !slices.Contains(first, true) || !slices.Contains(first, false) || !slices.Equal(first, picked("7")) || slices.Equal(first, picked("-8")) {
		t.Errorf("the first run cut %v", first)
	}
}

func TestToxicsComeAndGoBesideAStuckReader(t *testing.T) {
	const size = 30 << 20
	withCompatProxy(t, probe.Handlers{TCP: func(c *net.TCPConn) { _ = sendPattern(c, size) }}, func(t *testing.T, p compatProxy) {
		conn := p.dial(t)
		for range 30 {
			p.add(t, "l", "latency", "", attributes{"latency": 1})
			p.add(t, "b", "bandwidth", "", attributes{"rate": 100_000})
			time.Sleep(5 * time.Millisecond)
			must(t, errors.Join(p.RemoveToxic("l"), p.RemoveToxic("b")))
		}
		readPattern(conn).wantComplete(t, size)
	})
}

func TestTheCompatServerRunsUnderToxiproxysNameWithAFileAndUDP(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	dir := t.TempDir()
	name, file := filepath.Join(dir, "toxiproxy-server"), filepath.Join(dir, "proxies.json")
	must(t, os.Symlink(weirBinary, name))
	must(t, os.WriteFile(file, []byte("\ufeff[\r\n"+`{"name": "dns", "listen": "127.0.0.1:0", "upstream": "`+serve(t, probe.Echo)+`", "protocol": "udp"}]`), 0o600))
	w := launch(t, name, "-port", "0", "-config="+file)
	m := adminWeir{weir: w, admin: w.adminAddress(t, "toxiproxy")}
	m.mustCall(t, "POST", "/proxies/dns/toxics", `{"type": "latency", "attributes": {"latency": 100}}`)
	start := time.Now()
	echoes(t, w.dialUDP(t), "a datagram")
	wantAtLeast(t, start, 100*time.Millisecond)
	if status, _ := m.call(t, "POST", "/proxies/dns/toxics", `{"type": "slow_close"}`); status != 400 {
		t.Errorf("a toxic for TCP got %d", status)
	}
	w.stop(t)

	m.command(t, "toxiproxy -version", 0, "toxiproxy-server version 2.12.0")
	must(t, os.WriteFile(file, []byte("[\n{\"name\": 5}]"), 0o600))
	m.command(t, "toxiproxy -port 0 -config "+file, 2, "proxies.json:2: name: a JSON number does not belong here")
}

func TestTheCompatServerRefusesBrowsersAndInvalidRequests(t *testing.T) {
	t.Parallel()
	s := fast.startCompat(t)
	for _, headers := range [][]string{{"User-Agent", "Mozilla/5.0"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-origin"}, {"Host", "evil.example:8474"}} {
		if status, _ := s.call(t, "POST", "/proxies", `{"name": "a", "listen": "127.0.0.1:0", "upstream": "127.0.0.1:1"}`, headers...); status != 403 {
			t.Errorf("%q got %d", headers, status)
		}
	}
	if status, answer := s.call(t, "GET", "/proxies", "", "Sec-Fetch-Mode", "cors"); status != 200 || answer != "{}" {
		t.Errorf("Node's fetch got %d %s", status, answer)
	}

	if p := s.create(t, "a", "forward"); !p.resetsNewConnection() {
		t.Error("an upstream that is no address was used")
	}
	for _, toxic := range []string{
		`"type": "bandwidth", "attributes": {"rate": -1}`,
		`"type": "bandwidth", "attributes": {"rate": 1}, "shared": true, "toxicity": 0.5`,
		`"type": "latency", "attributes": {"jitter": -1}`,
		`"type": "slicer"`,
		`"type": "packet_loss", "attributes": {"loss_rate": 2}`,
		`"type": "noop", "toxicity": 1.5`,
	} {
		if status, answer := s.call(t, "POST", "/proxies/a/toxics", "{"+toxic+"}"); status != 400 || !strings.Contains(answer, "bad request body: ") {
			t.Errorf("%s got %d %s", toxic, status, answer)
		}
	}
}
