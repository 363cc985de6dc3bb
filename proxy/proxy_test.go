package proxy_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, address string, h probe.Handlers) string {
	t.Helper()
	server, err := probe.Serve(address, h)
	must(t, err)
	t.Cleanup(server.Close)
	return server.Addr
}

func start(t *testing.T, p config.Proxy, options proxy.Options) *proxy.Server {
	t.Helper()
	p.Name, p.Listen, p.Protocol = "test", "127.0.0.1:0", config.Both
	server, err := proxy.Start(config.Config{Proxies: []config.Proxy{p}}, options)
	must(t, err)
	t.Cleanup(server.Close)
	return server
}

// roundTrip sends a request on a new connection, and returns the first answer.
func roundTrip(network string, server *proxy.Server, request []byte, timeout time.Duration) (string, error) {
	conn, err := new(net.Dialer).DialContext(context.Background(), network, server.Addr("test"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	_, _ = conn.Write(request) // If the write fails, the read fails too.
	answer := make([]byte, 100)
	n, err := conn.Read(answer)
	return string(answer[:n]), err
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

func TestStartBindsAllOrNothing(t *testing.T) {
	taken := serve(t, "127.0.0.1:0", probe.Handlers{})
	before := descriptors()
	_, err := proxy.Start(config.Config{Proxies: []config.Proxy{
		{Name: "free", Listen: "0", Upstream: "127.0.0.1:1", Protocol: config.Both},
		{Name: "taken", Listen: taken, Upstream: "127.0.0.1:1"},
	}}, proxy.Options{})
	if !errors.As(err, new(*net.OpError)) || descriptors() != before {
		t.Errorf("got %v, and %d descriptors for %d", err, descriptors(), before)
	}
	if _, err := proxy.Start(config.Config{Proxies: make([]config.Proxy, 1)}, proxy.Options{}); !errors.As(err, new(config.Errors)) {
		t.Errorf("with an empty proxy, got %v", err)
	}
}

func TestShutdownDoesNotWaitForAStuckPeer(t *testing.T) {
	for _, disabled := range []sock.FastPaths{0, sock.AllFast} {
		upstream := serve(t, "127.0.0.1:0", probe.Handlers{TCP: func(c *net.TCPConn) { probe.Flood(c) }})
		server := start(t, config.Proxy{Upstream: upstream}, proxy.Options{Disable: disabled})
		conn, err := probe.DialTCP(server.Addr("test"), "")
		must(t, err)
		defer conn.Close()
		eventually(t, "data flows", func() bool { return server.Snapshot().Proxies["test"].Down.Bytes > 0 })

		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || server.Snapshot().Memory != 0 {
			t.Errorf("got %v and %+v", err, server.Snapshot())
		}
		if _, err := io.Copy(io.Discard, conn); err == nil {
			t.Error("the download looks complete")
		}
	}
}

// descriptors returns the number of open file descriptors, or zero on a system without /proc.
func descriptors() int {
	entries, _ := os.ReadDir("/proc/self/fd")
	return len(entries)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second collection empties each sync.Pool.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestThousandsOfConnectionsLeaveNothingBehind(t *testing.T) {
	for _, disabled := range []sock.FastPaths{0, sock.AllFast} {
		limits := config.Shaping{Rate: shaper.Gbit, ClientRate: shaper.Gbit, ConnectionRate: 100 * shaper.Mbit}
		server := start(t, config.Proxy{Upstream: serve(t, "127.0.0.1:0", probe.Echo), UDPReplies: 1, Up: limits, Down: limits}, proxy.Options{Disable: disabled})
		open, goroutines := descriptors(), runtime.NumGoroutine()
		churn := func(n int) int64 {
			for i := range n {
				// The larger TCP connections are closed with their echo unread, which sends a reset.
				_, err := roundTrip([]string{"tcp", "udp"}[i%2], server, make([]byte, []int{1, 1, 30_000, 1}[i%4]), time.Minute)
				must(t, err)
			}
			eventually(t, "all is freed", func() bool {
				s := server.Snapshot()
				return s.Proxies["test"].Connections+s.Proxies["test"].Flows == 0 && s.Memory == 0 && descriptors() <= open && runtime.NumGoroutine() <= goroutines
			})
			return liveHeap()
		}
		const connections = 4000
		if warm, after := churn(200), churn(connections); after-warm > 100*connections {
			t.Errorf("the heap grew from %d to %d", warm, after)
		}
		server.Close()
	}
}

// resolveTo makes the process resolve every name to the value of address at the time of the query.
func resolveTo(t *testing.T, address *atomic.Pointer[netip.Addr]) {
	t.Helper()
	dns := serve(t, "127.0.0.1:0", probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, query []byte) {
		var m dnsmessage.Message
		if m.Unpack(query) != nil {
			return
		}
		m.Response, m.Authoritative = true, true
		if to := address.Load(); to == nil {
			m.RCode = dnsmessage.RCodeNameError
		} else if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: to.As4()}}}
		}
		answer, _ := m.Pack()
		probe.Echo.UDP(socket, from, answer)
	}})
	usual := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = usual })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return probe.DialUDP(dns, "") }}
}

func TestNewConnectionsFollowTheUpstreamsName(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this needs all of 127.0.0.0/8")
	}
	var address atomic.Pointer[netip.Addr]
	resolveTo(t, &address)
	hosts, port := []string{"127.0.8.1", "127.0.8.2"}, "0"
	for _, host := range hosts {
		_, port, _ = net.SplitHostPort(serve(t, net.JoinHostPort(host, port), probe.Handlers{
			TCP: func(c *net.TCPConn) { _, _ = io.WriteString(c, host); probe.Echo.TCP(c) },
			UDP: func(socket *net.UDPConn, from netip.AddrPort, _ []byte) { probe.Echo.UDP(socket, from, []byte(host)) },
		}))
	}
	server := start(t, config.Proxy{Upstream: "app.test.:" + port, UDPReplies: 1}, proxy.Options{})

	for _, network := range []string{"tcp", "udp"} {
		if answer, err := roundTrip(network, server, []byte("?"), 100*time.Millisecond); err == nil {
			t.Errorf("%s was answered %q, without an address", network, answer)
		}
	}
	eventually(t, "both have failed", func() bool { return server.Snapshot().Proxies["test"].Failed == 2 })
	for _, host := range hosts {
		address.Store(new(netip.MustParseAddr(host)))
		for _, network := range []string{"tcp", "udp"} {
			if answer, err := roundTrip(network, server, nil, time.Minute); answer != host {
				t.Errorf("%s was answered %q, want %s: %v", network, answer, host, err)
			}
		}
	}
}

func TestASnapshotCountsEveryByteThatAClientHasRead(t *testing.T) {
	const size = 5000
	upstream, err := probe.Serve("127.0.0.1:0", probe.Handlers{TCP: func(c *net.TCPConn) { _, _ = c.Write(make([]byte, size)) }})
	if err != nil {
		t.Fatal(err)
	}
	defer upstream.Close()
	server, err := proxy.Start(config.Config{Proxies: []config.Proxy{{Name: "p", Listen: "0", Upstream: upstream.Addr}}}, proxy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	for i := range int64(2000) {
		conn, err := probe.DialTCP(server.Addr("p"), "")
		if err != nil {
			t.Fatal(err)
		}
		_, err = io.ReadFull(conn, make([]byte, size))
		counted := server.Snapshot().Proxies["p"].Down.Bytes
		if err = errors.Join(err, conn.Close()); err != nil || counted != (i+1)*size {
			t.Fatalf("after %d responses, %d bytes are counted: %v", i+1, counted, err)
		}
	}
}
