package proxy_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

func dial(t *testing.T, network, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func echoes(t *testing.T, conns ...net.Conn) {
	t.Helper()
	for _, conn := range conns {
		_, err := conn.Write([]byte("?"))
		must(t, err)
		_, err = conn.Read(make([]byte, 1))
		must(t, err)
	}
}

func TestPortsMoveBetweenProxiesAllOrNothing(t *testing.T) {
	upstream, taken := serve(t, "127.0.0.1:0", probe.Echo), serve(t, "127.0.0.1:0", probe.Handlers{})
	configOf := func(proxies ...config.Proxy) config.Config {
		for i := range proxies {
			proxies[i].Upstream = upstream
		}
		return config.Config{Proxies: proxies}
	}
	server, err := proxy.Start(configOf(config.Proxy{Name: "a", Listen: "0", Protocol: config.Both}, config.Proxy{Name: "b", Listen: "0", Protocol: config.Both}), proxy.Options{})
	must(t, err)
	defer server.Close()
	first, second := server.Addr("a"), server.Addr("b")
	conn, flow := dial(t, "tcp", first), dial(t, "udp", first)
	echoes(t, conn, flow)

	if server.Apply(configOf(config.Proxy{Name: "c", Listen: first, Protocol: config.Both}, config.Proxy{Name: "d", Listen: taken})) == nil {
		t.Fatal("a port that is taken was no error")
	}
	echoes(t, conn, flow, dial(t, "tcp", first), dial(t, "tcp", second))
	if s := server.Snapshot(); len(s.Proxies) != 2 || s.Proxies["a"].Opened != 3 {
		t.Errorf("after the failure: %+v", s)
	}

	must(t, server.Apply(configOf(config.Proxy{Name: "a", Listen: second}, config.Proxy{Name: "b", Listen: first, Protocol: config.UDP})))
	echoes(t, conn, flow, dial(t, "tcp", second))
	if s := server.Snapshot().Proxies; s["a"].Opened != 4 || s["a"].Flows != 0 || s["b"].Flows != 1 {
		t.Errorf("after the swap: %+v", s)
	}

	must(t, server.Apply(configOf(config.Proxy{Name: "renamed", Listen: second}, config.Proxy{Name: "b", Listen: first, Protocol: config.Both})))
	echoes(t, conn, flow, dial(t, "tcp", first), dial(t, "tcp", second))
	if s := server.Snapshot(); s.Draining != 3 || s.Proxies["renamed"].Opened != 1 || s.Proxies["b"].Opened != 3 {
		t.Errorf("after the renaming: %+v", s)
	}
}

func TestARemovedProxyDrainsAndIsThenReset(t *testing.T) {
	server := start(t, config.Proxy{Upstream: serve(t, "127.0.0.1:0", probe.Echo)}, proxy.Options{})
	address := server.Addr("test")
	conn := dial(t, "tcp", address)
	echoes(t, conn)
	must(t, server.Set("test", config.Patch{"state": "stall"}, 0))
	must(t, server.Apply(config.Config{Drain: 2 * time.Second}))
	if late, err := net.Dial("tcp", address); err == nil {
		t.Error("the port is still open")
		_ = late.Close()
	}
	echoes(t, conn)
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("the connection ended with %v", err)
	}
}

func TestAChangeReleasesHeldData(t *testing.T) {
	for name, held := range map[string]config.Shaping{
		"a delay": {Delay: time.Hour}, "a rate": {Rate: 0.001, Burst: shaper.Bytes(1)}, "a stall": {State: fault.Stall},
	} {
		t.Run(name, func(t *testing.T) {
			server := start(t, config.Proxy{Upstream: serve(t, "127.0.0.1:0", probe.Echo), Up: held}, proxy.Options{})
			conns := []net.Conn{dial(t, "tcp", server.Addr("test")), dial(t, "udp", server.Addr("test"))}
			for _, conn := range conns {
				_, err := conn.Write(make([]byte, 5000))
				must(t, err)
			}
			eventually(t, "the connection and the datagram have arrived", func() bool { s := server.Snapshot().Proxies["test"]; return s.Opened == 2 && s.Up.Offered == 1 })
			must(t, server.Set("test", config.Patch{"delay": "0", "rate": "unlimited", "state": "open"}, 0))
			for _, conn := range conns {
				_, err := io.ReadFull(conn, make([]byte, 5000))
				must(t, err)
			}
		})
	}
}

func TestATimedOverrideExpiresAndAReloadDropsTheRest(t *testing.T) {
	server := start(t, config.Proxy{Upstream: serve(t, "127.0.0.1:0", probe.Echo)}, proxy.Options{})
	inForce := func() config.Shaping { return server.Snapshot().Proxies["test"].InForce.Up }
	must(t, server.Set("test", config.Patch{"rate": "1mbit"}, 0))
	began := time.Now()
	must(t, server.Set("test", config.Patch{"rate": "2mbit", "state": "stall"}, 300*time.Millisecond))
	echoes(t, dial(t, "tcp", server.Addr("test")))
	if time.Since(began) < 300*time.Millisecond || !reflect.DeepEqual(inForce(), config.Shaping{Rate: shaper.Mbit}) {
		t.Errorf("after %v, %+v is in force", time.Since(began), inForce())
	}
	must(t, server.Apply(server.Config()))
	if !reflect.DeepEqual(inForce(), config.Shaping{}) {
		t.Errorf("%+v is in force", inForce())
	}
	server.Close()
	if !errors.Is(server.Set("test", config.Patch{"rate": "1mbit"}, 0), proxy.ErrStopping) {
		t.Error("a closed server accepted a change")
	}
}

func TestAChangeKeepsTheClockOfRulesAndMovesFlowsToTheNewUpstream(t *testing.T) {
	p := config.Proxy{Upstream: serve(t, "127.0.0.1:0", probe.Handlers{})}
	must(t, p.AddRule("name=early for=1s delay=1ms"))
	server := start(t, p, proxy.Options{})
	flow := dial(t, "udp", server.Addr("test"))
	_, err := flow.Write([]byte("?"))
	must(t, err)
	rule := func() proxy.RuleStatus { return server.Snapshot().Proxies["test"].Rules[0] }
	eventually(t, "the rule has ended", func() bool { return !rule().Due })

	cfg, counted := server.Config(), rule().Bytes.Up
	cfg.Proxies[0].Upstream = serve(t, "127.0.0.1:0", probe.Echo)
	must(t, server.Apply(cfg))
	echoes(t, flow)
	if rule().Due || rule().Bytes.Up != counted || server.Snapshot().Proxies["test"].Opened != 1 {
		t.Errorf("%+v", server.Snapshot())
	}
}

func TestTheLogAndTheSnapshotShowARuleInForceOnce(t *testing.T) {
	rule := config.Rule{Name: "slow", Chance: 1}
	rule.Change(config.Down, "latency", func(s *config.Shaping) { s.Delay += 300 * time.Millisecond })
	var log bytes.Buffer
	server := start(t, config.Proxy{Upstream: "127.0.0.1:1", Rules: []config.Rule{rule}}, proxy.Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	server.Close()
	if got := server.Snapshot().Proxies["test"].Rules[0].InForce.Down.Delay; got != 300*time.Millisecond {
		t.Errorf("the rule's delay shows as %v", got)
	}
	if !strings.Contains(log.String(), `down="unlimited, delay 300ms"`) {
		t.Errorf("the log has %s", &log)
	}
}
