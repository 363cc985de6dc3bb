package integration

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

// ulimitArgs returns the arguments of sh that run weir under a ulimit.
func ulimitArgs(limit string, args ...string) []string {
	return append([]string{"-c", "ulimit " + limit + ` && exec "$@"`, "sh", weirBinary}, args...)
}

func (p ioPath) startUnderUlimit(t *testing.T, limit, text string) adminWeir {
	t.Helper()
	m := adminWeir{file: t.TempDir() + "/weir.toml"}
	m.write(t, text+adminTable)
	m.weir = launch(t, "sh", ulimitArgs(limit, "run", "--config", m.file, "--disable", string(p))...)
	m.admin = m.adminAddress(t, "admin.listen")
	return m
}

func TestADownloadContinuesWhenItsClientConnectsUnderAnotherRule(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			if _, err := c.Read(make([]byte, 1)); err == nil {
				_ = sendPattern(c, 150_000)
			}
		}), `client_prefix.ipv4 = 24`, `down.client_rate = "100kB/s"`, rule(`from = "127.0.0.2"`, `down.burst = "64kB"`))
		download := w.dialFrom(t, "127.0.0.3")
		_, _ = download.Write([]byte("?"))
		time.Sleep(300 * time.Millisecond)
		w.dialFrom(t, "127.0.0.2")
		readPattern(download).wantComplete(t, 150_000)
	})
}

func TestAPendingConnectionFollowsAChangedConnectDelayAndMayClose(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		m := p.startWithAdmin(t, "", proxyTable("p", serve(t, probe.Echo), `connect_delay = "1h"`)+adminTable)
		waiting, leaving := m.dial(t), m.dial(t)
		open := func(n int) func() bool { return func() bool { return m.status(t).Proxies[0].Connections == n } }
		must(t, m.Await(open(2)))
		abort(leaving)
		must(t, m.Await(open(1)))
		m.mustCall(t, "PATCH", "/api/v1/proxies/p", `{"connect_delay": "0"}`)
		echoes(t, waiting, "released")
	})
}

// The kernel wakes a blocked server when a third of its send buffer is free, so the size of that
// buffer decides whether the server times out behind a slow limit. The buffer grows to 4 MB
// unless weir advertises a small receive window.
func TestAThrottledServerCannotRunFarAhead(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		ahead := make(chan int, 1)
		upstream := serveTCP(t, func(c *net.TCPConn) {
			_ = c.SetWriteDeadline(time.Now().Add(2 * time.Second))
			n, _ := c.Write(make([]byte, 10<<20))
			ahead <- n
		})
		for _, limit := range []string{`rate = "128kbit"`, rule(`from = "127.0.0.1"`, `down.connection_rate = "128kbit"`)} {
			conn := p.start(t, upstream, limit).dial(t)
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			if n := receive(t, ahead); n > 500_000 {
				t.Errorf("under %s the server's kernel took %d bytes", limit, n)
			}
		}
	})
}

func TestTheDefaultMemoryFollowsAResourceLimit(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	if limit := fast.startUnderUlimit(t, "-d 2097152", proxyTable("p", "127.0.0.1:1")).status(t).MemoryLimit; limit > 512<<20 {
		t.Errorf("a process of 2 GiB may queue %d bytes", limit)
	}
}

func TestManyPortsLeaveRoomForConnectionsOrAreRefused(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		upstream := serve(t, probe.Echo)
		proxies := func(n int) (text string) {
			for i := range n {
				text += proxyTable(fmt.Sprint("p", i), upstream)
			}
			return text
		}
		m := p.startUnderUlimit(t, "-n 1024", proxies(480))
		for range 100 {
			echoes(t, m.dial(t), "room")
		}
		m.write(t, proxies(1000)+adminTable)
		if _, answer := m.call(t, "POST", "/api/v1/reload", ""); !strings.Contains(answer, "limit of 1024 open files") {
			t.Errorf("the reload said %s", answer)
		}
	})
}

func TestOneProxyCannotTakeEveryDescriptor(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		upstream := serve(t, probe.Echo)
		m := p.startUnderUlimit(t, "-n 256", proxyTable("busy", upstream)+proxyTable("quiet", upstream, `protocol = "both"`))
		proxies := m.status(t).Proxies
		busy, quiet := weir{address: proxies[0].Listen}, weir{address: proxies[1].Listen}
		flow := quiet.dialUDP(t)
		echoes(t, flow, "before")
		for range 200 {
			if conn, err := probe.DialTCP(busy.address, ""); err == nil {
				setUpConn(t, conn)
			}
		}
		must(t, m.Await(func() bool { p := m.status(t).Proxies[0]; return p.Opened+p.Refused == 200 }))
		echoes(t, quiet.dial(t), "still room")
		echoes(t, flow, "after")
		if proxies = m.status(t).Proxies; proxies[0].Refused == 0 || proxies[1].Opened != 2 {
			t.Errorf("%+v", proxies)
		}
	})
}

func TestALoopBetweenTwoWeirsEnds(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		a, b := reserveAddress(t), reserveAddress(t)
		start := func(listen, upstream string) adminWeir {
			return p.startWithAdmin(t, "", fmt.Sprintf("[proxy.p]\nlisten = %q\nupstream = %q\n%s\n%s", listen, upstream, udp, adminTable))
		}
		first, second := start(a, b), start(b, a)
		send(t, first.dialUDP(t), []byte("round and round"))
		must(t, first.Await(func() bool { return strings.Contains(first.Output()+second.Output(), " loop=1") }))
		if flows := first.status(t).Proxies[0].Flows; flows > 64 {
			t.Errorf("one datagram made %d flows", flows)
		}
	})
}

func TestTheStatusShowsWhatIsDeliveredAndWhatIsDiscarded(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		m := p.startWithAdmin(t, "", proxyTable("p", serveFlood(t), `down.rate = "1MB/s"`, `down.state = "blackhole"`, `protocol = "both"`, `up.loss = "100%"`)+adminTable)
		m.dial(t)
		flow := m.dialUDP(t)
		must(t, m.Await(func() bool {
			send(t, flow, distinctDatagrams(1000)...)
			p := m.status(t).Proxies[0]
			// Bytes are charged a moment before they are discarded, so a few may show in the rate.
			return p.Down.Discarded > 200e3 && p.Down.Rate < p.Down.Discarded/10 && p.Up.Discarded > 0 && p.Up.Rate < p.Up.Discarded/10
		}))
		m.command(t, "status", 0, " discarded)")
	})
}
