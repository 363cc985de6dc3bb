package integration

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

// waitTimeout bounds every wait. It is far longer than any wait should take.
const waitTimeout = 60 * time.Second

var weirBinary string

func TestMain(m *testing.M) {
	if weirBinary = os.Getenv(binaryVariable); weirBinary != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "weir-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if weirBinary, err = process.Build(dir, fmt.Sprint("-race=", race)); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// An ioPath selects the fast or the portable I/O path. It is the value of --disable.
type ioPath string

const fast, portable ioPath = "", "all"

// onEachPath runs a test on the fast path and on the portable path.
func onEachPath(t *testing.T, test func(*testing.T, ioPath)) {
	t.Helper()
	t.Parallel()
	for name, p := range map[string]ioPath{"fast": fast, "portable": portable} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func needsLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this needs /proc, or all of 127.0.0.0/8")
	}
}

// A weir is a running binary with one proxy.
type weir struct {
	*process.Process
	address string
}

var listening = regexp.MustCompile(`msg=listening .* listen=(\S+) `)

// serve starts an upstream for the length of the test.
func serve(t *testing.T, h probe.Handlers) string {
	t.Helper()
	return serveAt(t, "127.0.0.1:0", h).Addr
}

func serveAt(t *testing.T, address string, h probe.Handlers) *probe.Server {
	t.Helper()
	server, err := probe.Serve(address, h)
	must(t, err)
	t.Cleanup(server.Close)
	return server
}

func serveTCP(t *testing.T, handle func(*net.TCPConn)) string {
	t.Helper()
	return serve(t, probe.Handlers{TCP: handle})
}

// start runs weir with one proxy in front of upstream. The lines are added to the proxy's table.
func (p ioPath) start(t *testing.T, upstream string, lines ...string) weir {
	t.Helper()
	return launch(t, weirBinary, p.arguments(t, upstream, lines...)...)
}

func (p ioPath) arguments(t *testing.T, upstream string, lines ...string) []string {
	t.Helper()
	text := fmt.Sprintf("upstream = %q\n%s\n", upstream, strings.Join(lines, "\n"))
	if !strings.Contains(text, "listen =") {
		text = "listen = 0\n" + text
	}
	file := filepath.Join(t.TempDir(), "weir.toml")
	must(t, os.WriteFile(file, []byte("[proxy.test]\n"+text), 0o600))
	return []string{"run", "--config", file, "--disable", string(p)}
}

// launch runs a program that starts weir, and waits until the first proxy is listening.
func launch(t *testing.T, program string, args ...string) weir {
	t.Helper()
	p := spawn(t, program, args...)
	must(t, p.Await(func() bool { return listening.MatchString(p.Output()) }))
	return weir{p, listening.FindStringSubmatch(p.Output())[1]}
}

// spawn runs a program for the length of the test.
func spawn(t *testing.T, program string, args ...string) *process.Process {
	t.Helper()
	p, err := process.Start(program, args...)
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if out := p.Output(); t.Failed() || strings.Contains(out, "DATA RACE") || strings.Contains(out, "panic") {
			t.Errorf("%s said:\n%s", filepath.Base(program), out)
		}
	})
	return p
}

// stop ends weir as an operator does, and returns all that it logged.
func (w weir) stop(t *testing.T) string {
	t.Helper()
	w.interrupt(t)
	if status := w.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	return w.Output()
}

func (w weir) interrupt(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot signal one process")
	}
	must(t, w.Signal(syscall.SIGTERM))
}

func (w weir) awaitLog(t *testing.T, text string) {
	t.Helper()
	must(t, w.Await(func() bool { return strings.Contains(w.Output(), text) }))
}

func (w weir) dial(t *testing.T) *net.TCPConn {
	t.Helper()
	return w.dialFrom(t, "")
}

func (w weir) dialFrom(t *testing.T, from string) *net.TCPConn {
	t.Helper()
	conn, err := probe.DialTCP(w.address, from)
	must(t, err)
	setUpConn(t, conn)
	return conn
}

func (w weir) dialUDP(t *testing.T) *net.UDPConn {
	t.Helper()
	return w.dialUDPFrom(t, "")
}

func (w weir) dialUDPFrom(t *testing.T, from string) *net.UDPConn {
	t.Helper()
	conn, err := probe.DialUDP(w.address, from)
	must(t, err)
	setUpConn(t, conn)
	return conn
}

// resetsNewConnection reports whether weir resets a new connection. The reset may arrive
// before the dial has returned.
func (w weir) resetsNewConnection() bool {
	conn, err := probe.DialTCP(w.address, "")
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(waitTimeout))
		_, err = conn.Read(make([]byte, 1))
	}
	return isReset(err)
}

// setUpConn gives conn a deadline, and closes it when the test ends.
func setUpConn(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetDeadline(time.Now().Add(waitTimeout))
	t.Cleanup(func() { _ = conn.Close() })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(waitTimeout):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func isReset(err error) bool {
	const wsaConnReset = syscall.Errno(10054)
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, wsaConnReset)
}

func sendPattern(w io.Writer, size int64) error {
	_, err := io.CopyN(w, probe.Pattern(1), size)
	return err
}

// A readResult says how many bytes of the test pattern were read, and which error ended the read.
type readResult struct {
	size int64
	err  error
}

func readPattern(r io.Reader) readResult {
	size, err := probe.Verify(r, 1)
	return readResult{size, err}
}

func (o readResult) wantComplete(t *testing.T, size int64) {
	t.Helper()
	if o.size != size || o.err != nil {
		t.Errorf("got %d bytes and %v, want %d and a clean end", o.size, o.err, size)
	}
}

func (o readResult) wantReset(t *testing.T, atLeast int64) {
	t.Helper()
	if o.size < atLeast || !isReset(o.err) {
		t.Errorf("got %d bytes and %v, want at least %d and a reset", o.size, o.err, atLeast)
	}
}

// echoes fails the test unless message is echoed in full. conn may be TCP or UDP.
func echoes(t *testing.T, conn net.Conn, message string) {
	t.Helper()
	_, err := io.WriteString(conn, message)
	must(t, err)
	reply := make([]byte, len(message))
	_, err = io.ReadFull(conn, reply)
	if err != nil || string(reply) != message {
		t.Fatalf("%.20q came back as %.20q: %v", message, reply, err)
	}
}

// abort closes conn with a reset.
func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
