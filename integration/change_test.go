package integration

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

// randomConfig returns a configuration that limits its proxy to at most 4 MB/s, in a random way.
func randomConfig(random *rand.Rand, upstream string) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	limit, link := pick(`rate = "4MB/s"`, `rate = "1MB/s"`, `client_rate = "4MB/s"`), pick("", "", "a", "b")
	if link != "" {
		limit = fmt.Sprintf("link = %q\n", link) + pick("", `guarantee = "1MB/s"`)
	}
	text := proxyTable("test", upstream, limit, pick("", `delay = "5ms"`, "delay = \"2ms\"\njitter = \"2ms\"", `loss = "0.1%"`),
		pick("", "", `sharing = "fifo"`), pick("", "", `slice = "3kB"`), pick("", "", "", `down.state = "stall"`), pick(`protocol = "both"`, ""))
	if link != "" {
		text += "[link." + link + "]\nrate = \"4MB/s\"\n"
	}
	return text + pick("", proxyTable("passing", upstream)) + adminTable
}

func TestAThousandChangesLoseNoByteAndKeepTheLimit(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size, changes = 300_000, 1000
		random, upstream := rand.New(rand.NewPCG(1, 2)), serve(t, probe.Echo)
		m := p.startWithAdmin(t, "", proxyTable("test", upstream, `rate = "4MB/s"`)+adminTable)
		start := time.Now()
		changing, stop := context.WithCancel(t.Context())
		defer stop()
		var streams sync.WaitGroup
		var total atomic.Int64
		for range 6 {
			streams.Go(func() {
				for changing.Err() == nil && !t.Failed() {
					conn, err := probe.DialTCP(m.address, "")
					if err != nil {
						t.Error(err)
						return
					}
					_ = conn.SetDeadline(time.Now().Add(waitTimeout))
					go func() { _, _ = sendPattern(conn, size), conn.CloseWrite() }()
					readPattern(conn).wantComplete(t, size)
					total.Add(size)
					_ = conn.Close()
				}
			})
		}

		patches := []string{`{"delay": "3ms"}`, `{"delay": null}`, `{"connection_rate": "500kB/s"}`, `{"up": {"state": "stall"}}`, `{"up": null, "down": null}`}
		for i := range changes {
			time.Sleep(2 * time.Millisecond)
			if i%2 == 0 {
				m.mustCall(t, "PATCH", "/api/v1/proxies/test", patches[random.IntN(len(patches))])
			} else {
				m.write(t, randomConfig(random, upstream))
				m.mustCall(t, "POST", "/api/v1/reload", "")
			}
		}
		m.mustCall(t, "PATCH", "/api/v1/proxies/test", `{"state": "open"}`)
		stop()
		streams.Wait()
		// Each bucket that a change creates starts full, which allows one more burst.
		if allowed := 4e6*time.Since(start).Seconds() + changes/2*20_000; float64(total.Load()) > allowed {
			t.Errorf("%d bytes came, where %.0f are allowed", total.Load(), allowed)
		}
	})
}

func TestALimitThatMovesBetweenLevelsStaysInForce(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		upstream := serveTCP(t, func(c *net.TCPConn) { probe.Flood(c) })
		limits := []string{`rate = "1kB/s"`, `connection_rate = "1kB/s"`, "link = \"a\"\n[link.a]\nrate = \"1kB/s\"", "link = \"a\"\nclient_rate = \"1kB/s\"\n[link.a]"}
		m := p.startWithAdmin(t, "", proxyTable("test", upstream, limits[0])+adminTable)
		start, conn := time.Now(), m.dial(t)
		var got probe.Meter
		go func() { _ = got.Drain(conn) }()
		const changes = 60
		for i := range changes {
			m.write(t, proxyTable("test", upstream, limits[(i+i/4)%4])+adminTable)
			m.mustCall(t, "POST", "/api/v1/reload", "")
		}
		wantNoFaster(t, start, got.Total()-changes*1500, 1000)
	})
}

func TestAChangeReachesAWaitingTransferAndNeverWaitsForAStuckOne(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 20 << 20
		m := p.startWithAdmin(t, "", proxyTable("test", serveFile(t, size), `rate = "100B/s"`, `delay = "20ms"`)+adminTable)
		reader := m.dial(t)
		first := make([]byte, 1510)
		_, err := io.ReadFull(reader, first)
		must(t, err)
		m.dial(t) // This connection never reads.
		m.command(t, "set test rate=unlimited", 0)
		readPattern(io.MultiReader(strings.NewReader(string(first)), reader)).wantComplete(t, size)

		m.command(t, "set test rate=1kB/s", 0)
		start := time.Now()
		_, err = io.ReadFull(m.dial(t), make([]byte, 1600))
		must(t, err)
		wantAtLeast(t, start, 90*time.Millisecond)

		m.write(t, "drain = 0\n"+proxyTable("other", "127.0.0.1:1")+adminTable)
		m.command(t, "reload", 0, "other down unlimited")
		m.awaitLog(t, "msg=stopped proxy=test")
	})
}

func TestAReloadIsAllOrNothingAndLeavesOtherProxiesAlone(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		upstream, taken := serve(t, probe.Echo), serve(t, probe.Handlers{})
		test := proxyTable("test", upstream, `protocol = "both"`)
		m := p.startWithAdmin(t, "", test+adminTable)
		conn, flow := m.dial(t), m.dialUDP(t)
		m.command(t, "set test delay=1ms", 0)
		stalled := test + `state = "stall"` + "\n" + proxyTable("new", upstream)
		for text, want := range map[string]int{
			stalled + "rate = 5\n" + adminTable: http.StatusBadRequest,
			stalled + fmt.Sprintf("[proxy.x]\nlisten = %q\nupstream = \"a.invalid:1\"\n", taken) + adminTable: http.StatusConflict,
			stalled + fmt.Sprintf("[admin]\nlisten = %q", taken):                                              http.StatusConflict,
			stalled + "[admin]\nlisten = \":0\"":                                                              http.StatusBadRequest,
		} {
			m.write(t, text)
			status, answer := m.call(t, "POST", "/api/v1/reload", "")
			if s := m.status(t); status != want || s.Reload.OK || len(s.Proxies) != 1 || len(s.Proxies[0].Overrides) != 2 {
				t.Errorf("%d %s, and then %+v", status, answer, s)
			}
			echoes(t, conn, "unchanged")
			echoes(t, flow, "unchanged")
		}

		moved := reserveAddress(t)
		m.write(t, test+proxyTable("new", upstream)+fmt.Sprintf("[admin]\nlisten = %q", moved))
		must(t, m.Signal(syscall.SIGHUP))
		m.awaitLog(t, "msg=reloaded")
		echoes(t, m.proxy(t, "new").dial(t), "added")
		echoes(t, conn, "untouched")
		echoes(t, flow, "untouched")
		m.command(t, "status", 1, "no weir answers")
		m.admin = moved
		if m.status(t).Proxies[1].Opened != 2 {
			t.Errorf("%+v", m.status(t))
		}
	})
}
