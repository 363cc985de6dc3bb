package integration

import (
	"bufio"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func wantText(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); string(got) != want {
		t.Errorf("got %q and %v, want %q", got[:n], err, want)
	}
}

func TestAPlainRequestAndItsAnswerPassUnchanged(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const (
			target = "/a%2Fb/{id}?q=%zz"
			head   = " HTTP/1.1\r\nhOst: x\r\nX-b: 1\r\nConnection: x-b\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
			body   = "3;x=y\r\nabc\r\n0\r\nTrailer: t\r\n\r\n"
			goOn   = "HTTP/1.1 100 From the server\r\n\r\n"
			answer = "HTTP/1.1 299 Odd\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
		)
		var connections atomic.Int64
		handle := func(c *net.TCPConn) {
			connections.Add(1)
			for in := bufio.NewReader(c); ; {
				if _, err := in.Peek(1); err != nil {
					return
				}
				wantText(t, in, "PUT "+target+head)
				_, _ = io.WriteString(c, goOn)
				wantText(t, in, body)
				_, _ = io.WriteString(c, answer)
			}
		}
		a, b := serveTCP(t, handle), serveTCP(t, handle)
		w := p.start(t, "forward")
		for range 2 { // These two clients must not share an upstream connection.
			conn := w.dial(t)
			for _, server := range []string{a, a, b} {
				_, _ = io.WriteString(conn, "PUT http://"+server+target+head)
				wantText(t, conn, goOn)
				_, _ = io.WriteString(conn, body)
				wantText(t, conn, answer)
			}
		}
		if connections.Load() != 4 {
			t.Errorf("the servers had %d connections", connections.Load())
		}
	})
}

func TestPipelinedRequestsForTwoServersAreAnsweredInOrder(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		urls := map[string]string{"a": serveHTTP(t, httptest.NewServer, "a").URL, "b": serveHTTP(t, httptest.NewServer, "b").URL}
		conn := p.start(t, "forward", `down.rate = "5MB/s"`).dial(t)
		order := []string{"GET a", "HEAD a", "GET b", "GET b", "HEAD a", "GET a"}
		for _, request := range order {
			method, name, _ := strings.Cut(request, " ")
			fmt.Fprintf(conn, "%s %s/ HTTP/1.1\r\nHost: x\r\n\r\n", method, urls[name])
		}
		in := bufio.NewReader(conn)
		for _, request := range order {
			method, name, _ := strings.Cut(request, " ")
			response, err := http.ReadResponse(in, &http.Request{Method: method})
			must(t, err)
			readPattern(response.Body).wantComplete(t, map[string]int64{"GET": pageSize}[method])
			must(t, response.Body.Close())
			if seen := response.Header.Get("Seen"); !strings.HasPrefix(seen, name+" ") {
				t.Errorf("%s was answered by %q", request, seen)
			}
		}
	})
}

func TestARequestThatTheServerDropsIsNotRepeated(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const answer = "HTTP/1.1 204 No Content\r\n\r\n"
		var requests atomic.Int64
		server := serveTCP(t, func(c *net.TCPConn) {
			for in := bufio.NewReader(c); ; {
				if _, err := http.ReadRequest(in); err != nil || requests.Add(1) == 2 {
					return
				}
				_, _ = io.WriteString(c, answer)
			}
		})
		conn := p.start(t, "forward").dial(t)
		fmt.Fprintf(conn, "GET http://%s/ HTTP/1.1\r\nHost: x\r\n\r\n", server)
		wantText(t, conn, answer)
		fmt.Fprintf(conn, "GET http://%s/ HTTP/1.1\r\nHost: x\r\n\r\n", server)
		if readPattern(conn).wantComplete(t, 0); requests.Load() != 2 {
			t.Errorf("the server had %d requests", requests.Load())
		}
	})
}

func TestAPlainRequestMayNameAnHTTPSServer(t *testing.T) {
	needsLinux(t) // The test relies on SSL_CERT_FILE.
	onEachPath(t, func(t *testing.T, p ioPath) {
		server, roots := serveHTTP(t, httptest.NewTLSServer, "secure"), filepath.Join(t.TempDir(), "roots.pem")
		must(t, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		for file, want := range map[string]int{roots: http.StatusOK, os.DevNull: http.StatusBadGateway} {
			conn := launch(t, "env", append([]string{"SSL_CERT_FILE=" + file, weirBinary}, p.arguments(t, "forward")...)...).dial(t)
			fmt.Fprintf(conn, "GET %s/ HTTP/1.1\r\nHost: x\r\n\r\n", server.URL)
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			must(t, err)
			if response.StatusCode != want {
				t.Errorf("trusting %s, it got %s", file, response.Status)
			} else if want == http.StatusOK {
				readPattern(response.Body).wantComplete(t, pageSize)
			}
			must(t, response.Body.Close())
		}
	})
}

func TestUnfinishedRequestHeadersStayWithinTheMemoryLimit(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		m := p.startWithAdmin(t, "", "memory = \"2MiB\"\n"+proxyTable("p", "forward")+adminTable)
		for _, size := range []int{60_000, 100_000} {
			for range 100 {
				conn := m.dial(t)
				_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
				_, _ = io.WriteString(conn, "GET http://127.0.0.1:1/ HTTP/1.1\r\nX: "+strings.Repeat("x", size))
			}
		}
		must(t, m.Await(func() bool { return m.status(t).Proxies[0].Refusals["bad_request"] >= 180 }))
		if held := m.status(t).Memory; held > 2<<20 {
			t.Errorf("it holds %d bytes", held)
		}
	})
}

func TestNoClientOfAForwardProxyReachesWeirsOwnPorts(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		m := p.startWithAdmin(t, "", proxyTable("p", "forward", `rate = "10mbit"`)+proxyTable("other", "127.0.0.1:1")+adminTable+"metrics_listen = 0")
		status := m.status(t)
		m.address = status.Proxies[1].Listen
		for _, own := range []string{m.admin, m.adminAddress(t, "admin.metrics_listen"), m.address, status.Proxies[0].Listen} {
			for _, host := range []string{"127.0.0.1", "localhost", "", "0.0.0.0", "[::ffff:127.0.0.1]"} {
				for _, request := range []string{"CONNECT %s HTTP/1.1\r\n\r\n", "GET http://%s/metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"} {
					conn := m.dial(t)
					fmt.Fprintf(conn, request, host+":"+portOf(own))
					if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), "\r\n\r\nweir: ") {
						t.Errorf("%s:%s answered %q", host, portOf(own), answer)
					}
				}
			}
		}
		if status = m.status(t); status.Proxies[0].Opened != 0 || status.Proxies[1].Refusals["forbidden"] == 0 {
			t.Errorf("%+v", status.Proxies)
		}
	})
}

func TestAClientThatClosesWhileItAwaitsAnUpgradeIsNoticed(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		closed := make(chan error, 1)
		server := serveTCP(t, func(c *net.TCPConn) {
			_, err := io.Copy(io.Discard, c)
			closed <- err
		})
		conn := p.start(t, "forward").dial(t)
		fmt.Fprintf(conn, "GET http://%s/ HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", server)
		must(t, conn.Close())
		must(t, receive(t, closed))
	})
}
