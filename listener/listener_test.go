package listener

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const longEnough = time.Minute

// onEachPath runs a test with a host on the fast path, and on the portable one.
func onEachPath(t *testing.T, test func(*testing.T, *Host)) {
	t.Helper()
	for name, disabled := range map[string]FastPaths{"fast": 0, "portable": sock.AllFast} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			memory := queue.NewMemory(1 << 30)
			host, err := NewHost(memory, disabled)
			must(t, err)
			t.Cleanup(func() {
				host.Close()
				if memory.Used() != 0 {
					t.Errorf("%d bytes are still reserved", memory.Used())
				}
			})
			test(t, host)
		})
	}
}

// A setup is what a test's listener is made of.
type setup struct {
	Dependencies
	Config
}

// start returns a listener for both protocols. Each of adjust runs before it accepts.
func start(t *testing.T, host *Host, upstream probe.Handlers, s setup, adjust ...func(*Listener, *Config)) *Listener {
	t.Helper()
	server, err := probe.Serve("127.0.0.1:0", upstream)
	must(t, err)
	t.Cleanup(server.Close)
	s.Upstreams, s.Up, s.Down = []string{server.Addr}, cmp.Or(s.Up, shaper.New(shaper.Settings{})), cmp.Or(s.Down, shaper.New(shaper.Settings{}))
	l := host.New(s.Dependencies)
	t.Cleanup(l.Close)
	must(t, host.Bind(BindRequest{l, "127.0.0.1:0", true, true}))
	for _, f := range adjust {
		f(l, &s.Config)
	}
	l.Update(s.Config)
	return l
}

func dial(t *testing.T, network string, l *Listener) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), network, l.Addr().String())
	must(t, err)
	_ = conn.SetDeadline(time.Now().Add(longEnough))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, conn net.Conn, size int) net.Conn {
	t.Helper()
	_, err := conn.Write(make([]byte, size))
	must(t, err)
	return conn
}

// ping waits for an answer to one byte.
func ping(t *testing.T, conn net.Conn) net.Conn {
	t.Helper()
	_, err := write(t, conn, 1).Read(make([]byte, 100))
	must(t, err)
	return conn
}

func await(t *testing.T, l *Listener, what string, holds func(Stats) bool) {
	t.Helper()
	for deadline := time.Now().Add(longEnough); !holds(l.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s: %+v", what, l.Stats())
		}
	}
}

// stalled passes 1000 bytes, and then nothing in time.
func stalled() *shaper.Shaper {
	return shaper.New(shaper.Settings{ConnectionRate: 0.001, Burst: shaper.Bytes(1000), Queue: shaper.Packets(3)})
}

func TestAHalfClosedPairIsReapedButASlowTransferIsNot(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		// Each byte waits longer than the timeout, and the last is never followed.
		l := start(t, host, probe.Handlers{TCP: func(c *net.TCPConn) {
			_, _ = c.Write([]byte("slow"))
			<-t.Context().Done()
		}}, setup{Dependencies: Dependencies{Down: shaper.New(shaper.Settings{Rate: 3, Burst: shaper.Bytes(1)})}},
			func(l *Listener, _ *Config) { l.env.Timeouts.HalfClosed = 200 * time.Millisecond })

		conn := dial(t, "tcp", l).(*net.TCPConn)
		_, err := conn.Read(make([]byte, 1))
		must(t, errors.Join(err, conn.CloseWrite()))
		if got, err := io.ReadAll(conn); string(got) != "low" || err == nil || os.IsTimeout(err) {
			t.Errorf("got %q and %v, want all of it and a reset", got, err)
		}
	})
}

func TestCountersMoveWhileOpenAndAddUp(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Echo, setup{Dependencies: Dependencies{Up: stalled()}})
		write(t, dial(t, "tcp", l), 300)
		flow := dial(t, "udp", l)
		for range 10 {
			write(t, flow, 500)
		}
		want := Stats{
			Up:          Traffic{Bytes: 1300, Offered: 10, Delivered: 2, Queued: 3, Drops: Drops{QueueFull: 5}},
			Down:        Traffic{Bytes: 1300, Offered: 2, Delivered: 2},
			Connections: 1, Flows: 1, Opened: 2,
		}
		await(t, l, "all is counted", func(s Stats) bool { return s == want })

		l.Close()
		want.Up.Queued, want.Up.Drops[FlowEnded], want.Connections, want.Flows = 0, 3, 0, 0
		if got := l.Stats(); got != want {
			t.Errorf("closed, it has %+v", got)
		}
	})
}

func TestAtTheCapTheLongestIdleFlowGivesWay(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		sources := make(chan netip.AddrPort, 100)
		l := start(t, host, probe.Handlers{TCP: probe.Echo.TCP, UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			sources <- from
			probe.Echo.UDP(socket, from, d)
		}}, setup{Dependencies{Up: stalled()}, Config{MaxConnections: 3}})

		// The oldest flow has data queued, and the next has been used since the third.
		write(t, write(t, dial(t, "udp", l), 1000), 1000)
		await(t, l, "one is queued", func(s Stats) bool { return s.Up.Queued == 1 && s.Down.Delivered == 1 })
		<-sources
		kept := ping(t, dial(t, "udp", l))
		source := <-sources
		ping(t, dial(t, "udp", l))
		ping(t, kept)
		ping(t, dial(t, "tcp", l))
		<-sources
		<-sources
		ping(t, kept)
		if <-sources != source || l.Stats().Evicted != 1 {
			t.Errorf("the wrong flow gave way: %+v", l.Stats())
		}

		ping(t, dial(t, "tcp", l))
		write(t, dial(t, "udp", l), 1)
		await(t, l, "a newcomer is refused", func(s Stats) bool {
			return s.Refusals == Refusals{Full: 1} && s.Up.Drops == Drops{FlowRefused: 1} && s.Up.Queued == 1 && s.Evicted == 2
		})
	})
}

func TestListenersShareTheHostsDescriptors(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		host.budget = conntrack.NewBudget(4+4, 100) // Four descriptors go to the listening sockets.
		dns, web := start(t, host, probe.Echo, setup{}), start(t, host, probe.Echo, setup{})
		for range 6 {
			ping(t, dial(t, "udp", dns))
		}
		ping(t, dial(t, "tcp", web))
		if s := dns.Stats(); s.Flows != 2 {
			t.Errorf("the other listener has %+v", s)
		}
	})
}

func TestAFlowExpiresUnlessItHasDataQueued(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Handlers{}, setup{Dependencies{Up: stalled()}, Config{IdleTimeout: 300 * time.Millisecond}})
		write(t, write(t, dial(t, "udp", l), 1000), 1000)
		write(t, dial(t, "udp", l), 1)
		await(t, l, "the later flow alone has expired", func(s Stats) bool { return s.Opened == 2 && s.Flows == 1 && s.Up.Queued == 1 })
	})
}

func TestAFlowEndsOnceEachDatagramHasItsReplies(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		// As for a resolver's A and AAAA, both are asked before either is answered.
		asked := 0
		l := start(t, host, probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			asked++
			if asked == 2 {
				for range 4 {
					probe.Echo.UDP(socket, from, d)
					time.Sleep(5 * time.Millisecond)
				}
			}
		}}, setup{Config: Config{UDPReplies: 2, IdleTimeout: time.Hour}})
		write(t, write(t, dial(t, "udp", l), 1), 1)
		await(t, l, "it has ended", func(s Stats) bool { return s.Down.Delivered == 4 && s.Flows == 0 })
	})
}

type syncBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) has(text string) bool {
	b.Lock()
	defer b.Unlock()
	return strings.Contains(b.text.String(), text)
}

func TestANameThatLeadsBackIsAnErrorNotALoop(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		var log syncBuffer
		l := start(t, host, probe.Handlers{}, setup{Dependencies: Dependencies{Log: slog.New(slog.NewTextHandler(&log, nil))}},
			func(l *Listener, c *Config) { c.Upstreams = []string{fmt.Sprint("localhost:", l.Addr().Port())} })
		write(t, dial(t, "udp", l), 1)
		await(t, l, "it is logged", func(Stats) bool { return log.has(errLoop.Error()) })
		if conn, err := probe.DialTCP(l.Addr().String(), ""); err == nil { // the reset may come first
			defer conn.Close()
		}
		await(t, l, "both have failed", func(s Stats) bool { return s.Failed == 2 && s.Opened == 2 && s.Up.Drops.Total() == 1 })
	})
}
