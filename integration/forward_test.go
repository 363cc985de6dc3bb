package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

const pageSize = 50_000

// serveHTTP starts a server that answers with pageSize bytes. Its Seen header has the server's
// name and a summary of the request.
func serveHTTP(t *testing.T, start func(http.Handler) *httptest.Server, name string) *httptest.Server {
	t.Helper()
	server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Seen", fmt.Sprint(name, " ", r.RequestURI, " ", string(body), r.Header["X-Forwarded-For"], r.Header["Proxy-Connection"]))
		_ = sendPattern(w, pageSize)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestOnePortSpeaksHTTPAndSOCKS(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		a, b, secure := serveHTTP(t, httptest.NewServer, "a"), serveHTTP(t, httptest.NewServer, "b"), serveHTTP(t, httptest.NewTLSServer, "secure")
		w := p.start(t, "forward", `down.rate = "1MB/s"`)
		for _, scheme := range []string{"http", "socks5"} {
			transport := secure.Client().Transport.(*http.Transport).Clone()
			transport.Proxy = http.ProxyURL(&url.URL{Scheme: scheme, Host: w.address})
			defer transport.CloseIdleConnections()
			start := time.Now()
			for name, base := range map[string]string{"a": a.URL, "b": strings.Replace(b.URL, "127.0.0.1", "localhost", 1), "secure": secure.URL} {
				response, err := (&http.Client{Transport: transport}).Post(base+"/x?a;b", "text/plain", strings.NewReader("body"))
				must(t, err)
				readPattern(response.Body).wantComplete(t, pageSize)
				must(t, response.Body.Close())
				if got, want := response.Header.Get("Seen"), name+" /x?a;b body[] []"; got != want {
					t.Errorf("by %s, the server saw %q, want %q", scheme, got, want)
				}
			}
			wantNoFaster(t, start, 3*pageSize, 1e6)
		}
	})
}

func TestWhatAForwardProxyAnswers(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		echo := serve(t, probe.Echo)
		w := p.start(t, "forward")
		const ok = "HTTP/1.1 200 Connection established\r\n\r\n"
		for request, want := range map[string]string{
			"CONNECT " + echo + " HTTP/1.1\r\nHost: x\r\n\r\nearly": ok + "early",
			"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n":                  "HTTP/1.1 502",
			"CONNECT " + w.address + " HTTP/1.1\r\n\r\n":            "HTTP/1.1 502",
			"CONNECT nonsense\r\n\r\n":                              "HTTP/1.1 400",
			"GET http://127.0.0.1:1/ HTTP/1.1\r\nHost: x\r\n\r\n":   "HTTP/1.1 502",
			"GET / HTTP/1.1\r\nHost: x\r\n\r\n":                     "HTTP/1.1 400",
			"\x05\x01\x02":                                          "\x05\xff",
			"\x05\x01\x00\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x01":  "\x05\x00\x05\x05",
			"\x05\x01\x00\x05\x03\x00\x01\x7f\x00\x00\x01\x00\x01":  "\x05\x00\x05\x07",
		} {
			conn := w.dial(t)
			_, _ = io.WriteString(conn, request)
			if got, err := bufio.NewReader(conn).Peek(len(want)); string(got) != want {
				t.Errorf("%q got %q, want %q: %v", request, got, want, err)
			}
		}
	})
}

func TestExecShapesCurl(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("there is no curl")
	}
	start := time.Now()
	p, err := process.Start(weirBinary, "exec", "--profile", "3g", "--", "curl", "-qsS", "-o", t.TempDir()+"/page", serveHTTP(t, httptest.NewServer, "a").URL)
	must(t, err)
	if p.Wait() != 0 || !strings.HasPrefix(p.Output(), "weir: 1 connection, ") || !strings.Contains(p.Output(), " up, 50.") {
		t.Errorf("it said: %s", p.Output())
	}
	wantAtLeast(t, start, 800*time.Millisecond) // This is two round trips plus the transfer of the page.
}

func TestExecPassesOnSignals(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot signal one process")
	}
	p, err := process.Start(weirBinary, "exec", "--allow-unused", "--", "sh", "-c", "echo ready; exec sleep 60")
	must(t, err)
	defer p.Kill()
	must(t, p.Await(func() bool { return p.Output() != "" }))
	must(t, p.Signal(syscall.SIGTERM))
	if status := p.Wait(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("exit status %d: %s", status, p.Output())
	}
}

func TestAPlainRequestMayHalfCloseAndItsCutAnswerLooksCut(t *testing.T) {
	needsLinux(t) // Other systems discard unread data when a reset arrives.
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, "forward")
		for answer, request := range map[string]string{
			"HTTP/1.0 200 OK\r\n\r\n": "HTTP/1.0\r\n\r\n",
			"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n": "HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n",
		} {
			seen := make(chan struct{})
			upstream := serveTCP(t, func(c *net.TCPConn) {
				_, _ = http.ReadRequest(bufio.NewReader(c))
				_, _ = io.WriteString(c, answer+"partial!")
				select {
				case <-seen:
				case <-t.Context().Done():
				}
				abort(c)
			})
			conn := w.dial(t)
			fmt.Fprintf(conn, "GET http://%s/ %s", upstream, request)
			if !strings.Contains(request, "Upgrade") {
				must(t, conn.CloseWrite())
			}
			got, _ := bufio.NewReader(conn).ReadString('!')
			close(seen)
			if end := readPattern(conn); !strings.HasSuffix(got, "partial!") || !isReset(end.err) {
				t.Errorf("got %q and %v", got, end.err)
			}
		}
	})
}

func TestAClientThatResetsBeforeItsTunnelIsOpenNeverLooksComplete(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		ends := make(chan error, 1)
		upstream := serveTCP(t, func(c *net.TCPConn) {
			_, err := io.Copy(io.Discard, c)
			ends <- err
		})
		conn := p.start(t, "forward", `connect_delay = "100ms"`).dial(t)
		_, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\n\r\nhalf a messa", upstream)
		must(t, err)
		must(t, conn.SetLinger(0))
		must(t, conn.Close())
		select {
		case err := <-ends:
			if err == nil {
				t.Error("the server saw a clean end")
			}
		case <-time.After(2 * time.Second): // Some systems discard the data that arrived before a reset.
		}
	})
}
