package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weir/weir/integration/api"
	"github.com/weir/weir/internal/probe"
)

// An adminWeir is a running weir with an admin server and a configuration file.
type adminWeir struct {
	weir
	file, admin, token string
}

const adminTable = "[admin]\nlisten = 0\n"

// startWithAdmin runs weir with text as its configuration. It writes token to a file named
// "token", which the configuration may refer to.
func (p ioPath) startWithAdmin(t *testing.T, token, text string) adminWeir {
	t.Helper()
	m := adminWeir{file: filepath.Join(t.TempDir(), "weir.toml"), token: token}
	must(t, os.WriteFile(filepath.Join(filepath.Dir(m.file), "token"), []byte("\ufeff"+token+"\r\n"), 0o600))
	m.write(t, text)
	m.weir = launch(t, weirBinary, "run", "--config", m.file, "--disable", string(p))
	m.admin = m.adminAddress(t, "admin.listen")
	return m
}

// adminAddress returns the address that weir last logged for the admin server with the given key.
func (w weir) adminAddress(t *testing.T, key string) string {
	t.Helper()
	line := regexp.MustCompile(`(?s).*msg=serving key=` + key + ` at=(?:http://)?(\S+)\s`)
	must(t, w.Await(func() bool { return line.MatchString(w.Output()) }))
	return line.FindStringSubmatch(w.Output())[1]
}

func (m adminWeir) write(t *testing.T, text string) {
	t.Helper()
	must(t, os.WriteFile(m.file, []byte(text), 0o600))
}

// call sends a request to the admin server, with the token. headers alternates names and values.
func (m adminWeir) call(t *testing.T, method, path, body string, headers ...string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+m.admin+path, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+m.token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
		if pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

// mustCall is like call, but fails the test unless the status is 200.
func (m adminWeir) mustCall(t *testing.T, method, path, body string) string {
	t.Helper()
	status, answer := m.call(t, method, path, body)
	if status != http.StatusOK {
		t.Fatalf("%s %s %s: %d %s", method, path, body, status, answer)
	}
	return answer
}

func (m adminWeir) status(t *testing.T) (status api.Status) {
	t.Helper()
	must(t, json.Unmarshal([]byte(m.mustCall(t, "GET", "/api/v1/status", "")), &status))
	return status
}

// command runs a weir command against m's admin server. It fails the test unless the command
// exits with the given status and prints every string in want.
func (m adminWeir) command(t *testing.T, args string, exit int, want ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), weirBinary, strings.Fields(args)...)
	cmd.Env = append(os.Environ(), "WEIR_ADMIN="+m.admin, "WEIR_TOKEN="+m.token)
	out, err := cmd.CombinedOutput()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(string(out)), " ")
	if cmd.ProcessState.ExitCode() != exit || slices.ContainsFunc(want, func(w string) bool { return !strings.Contains(text, w) }) {
		t.Errorf("weir %s: %v, want %d and %q in:\n%s", args, err, exit, want, out)
	}
	return string(out)
}

func proxyTable(name, upstream string, lines ...string) string {
	return fmt.Sprintf("[proxy.%q]\nlisten = 0\nupstream = %q\n%s\n", name, upstream, strings.Join(lines, "\n"))
}

var routes = [][2]string{
	{"GET", "/"},
	{"GET", "/healthz"},
	{"GET", "/metrics"},
	{"GET", "/api/v1/status"},
	{"POST", "/api/v1/reload"},
	{"PATCH", "/api/v1/proxies/web"},
	{"PATCH", "/api/v1/links/wan"},
}

func proxyOnLink(upstream string) string {
	return proxyTable("web", upstream, `link = "wan"`, `protocol = "both"`, `[link.wan]`, `rate = "100mbit"`)
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	t.Parallel()
	const token = "s3cr3t-t0k3n"
	m := fast.startWithAdmin(t, token, proxyOnLink("127.0.0.1:1")+adminTable+`token_file = "token"`+"\nmetrics_listen = 0")
	for _, route := range append(routes, [2]string{"GET", "/nothing"}, [2]string{"OPTIONS", "/"}, [2]string{"GET", "//api/v1/status"}) {
		for _, wrong := range []string{"", "Bearer", "Bearer " + token[1:], "Basic " + token} {
			if status, answer := m.call(t, route[0], route[1], "{}", "Authorization", wrong); status != http.StatusUnauthorized || strings.Contains(answer, m.address) {
				t.Errorf("%s with %q got %d", route, wrong, status)
			}
		}
	}
	shown := m.command(t, "status", 0) + m.command(t, "check --config "+m.file, 0, "admin.token_file (secret)")
	for _, route := range routes {
		shown += m.mustCall(t, route[0], route[1], "{}")
	}
	if strings.Contains(shown+m.Output(), token) {
		t.Error("the token shows")
	}

	monitor := adminWeir{admin: m.adminAddress(t, "admin.metrics_listen")}
	for i, route := range routes {
		if status, _ := monitor.call(t, route[0], route[1], "{}"); (status == http.StatusOK) != (i == 1 || i == 2) {
			t.Errorf("on the metrics port, %s got %d", route, status)
		}
	}

	must(t, os.WriteFile(filepath.Join(filepath.Dir(m.file), "token"), []byte("rotated"), 0o600))
	m.command(t, "reload", 0)
	m.command(t, "status", 1, "the token is missing or wrong: set WEIR_TOKEN")
	m.token = "rotated"
	m.command(t, "status", 0)
}

func TestAWebPageCannotUseTheAdminPort(t *testing.T) {
	t.Parallel()
	m := fast.startWithAdmin(t, "", proxyOnLink("127.0.0.1:1")+adminTable)
	rebound := "evil.example:" + strings.Split(m.admin, ":")[1]
	for _, headers := range [][]string{
		{"Origin", "http://evil.example"},
		{"Origin", "null"},
		{"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"},
		{"Sec-Fetch-Site", "cross-site"},
		{"Host", rebound, "Origin", "http://" + rebound, "Sec-Fetch-Site", "same-origin"},
	} {
		for _, route := range routes[1:] {
			if status, _ := m.call(t, route[0], route[1], `{"rate": "1kbit"}`, headers...); status != http.StatusForbidden {
				t.Errorf("%s with %q got %d", route, headers, status)
			}
		}
	}
	for _, route := range routes[4:] {
		if status, _ := m.call(t, "GET", route[1], `{"rate": "1kbit"}`); status != http.StatusMethodNotAllowed {
			t.Errorf("GET %s got %d", route[1], status)
		}
	}
	if s := m.status(t); s.Reload.Succeeded+s.Reload.Failed != 0 || len(s.Proxies[0].Overrides)+len(s.Links[0].Overrides) != 0 {
		t.Errorf("something has changed: %+v", s)
	}
	m.command(t, "run --listen 0 --upstream 127.0.0.1:1 --admin :0", 2, "admin.listen", "needs a token")
}

func TestABadRequestNamesItsKeyAndChangesNothing(t *testing.T) {
	t.Parallel()
	m := fast.startWithAdmin(t, "", proxyOnLink("127.0.0.1:1")+adminTable)
	for _, c := range []struct {
		path, body string
		status     int
		key        string
	}{
		{"proxies/web", `{"delay": "1s", "down": {"rate": 5}}`, 400, "down.rate"},
		{"proxies/web", `{"upstream": "evil:1"}`, 400, "upstream"},
		{"proxies/web", `{"up": {"trace": "/etc/passwd"}}`, 400, "up.trace"},
		{"proxies/web", `{"rate": ["1mbit"]}`, 400, "rate"},
		{"proxies/web", `{"rate": ""}`, 400, "rate"},
		{"proxies/web", `{"up": {"rate": {"a": 1}}}`, 400, "up.rate"},
		{"proxies/web?for=soon", `{"rate": "1mbit"}`, 400, "for"},
		{"proxies/web?fro=5s", `{"rate": "1mbit"}`, 400, "for"},
		{"proxies/web", `{"foo": {}}`, 400, "foo"},
		{"proxies/web", `rate=1mbit`, 400, ""},
		{"proxies/web", `null`, 400, ""},
		{"proxies/web", ``, 400, ""},
		{"proxies/web", `{"rate": "` + strings.Repeat(" ", 70_000) + `"}`, 413, ""},
		{"proxies/wan", `{}`, 404, ""},
		{"proxies/web", `{"down.rate": "1mbit", "down": {"rate": "2mbit"}}`, 400, "down.rate"},
		{"links/wan", `{"delay": "1s"}`, 400, "delay"},
	} {
		var failure api.Failure
		status, answer := m.call(t, "PATCH", "/api/v1/"+c.path, c.body)
		if err := json.Unmarshal([]byte(answer), &failure); err != nil || status != c.status || failure.Key != c.key || failure.Message == "" {
			t.Errorf("%s %.40s got %d %s", c.path, c.body, status, answer)
		}
	}
	if p := m.status(t).Proxies[0]; len(p.Overrides) != 0 {
		t.Errorf("there is %v", p.Overrides)
	}
}

func TestIdleConnectionsDoNotLockOthersOut(t *testing.T) {
	t.Parallel()
	m := fast.startWithAdmin(t, "", proxyOnLink("127.0.0.1:1")+adminTable)
	closed := make(chan bool, 32)
	for range cap(closed) {
		conn := weir{address: m.admin}.dial(t)
		fmt.Fprint(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
		start := time.Now()
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			closed <- time.Since(start) < 9*time.Second
		}()
	}
	if !receive(t, closed) {
		t.Error("none was closed before its idle time")
	}
}

func TestTheStatusShowsAPortThatWasTakenDuringARefusal(t *testing.T) {
	t.Parallel()
	address := reserveAddress(t)
	m := fast.startWithAdmin(t, "", fmt.Sprintf("[proxy.web]\nlisten = %q\nupstream = '127.0.0.1:1'\n", address)+adminTable)
	m.command(t, "set web state=refuse", 0)
	otherServer := serveAt(t, address, probe.Handlers{})
	m.command(t, "unset web", 0, "web: its port was taken")
	otherServer.Close()
	must(t, m.Await(func() bool { return m.status(t).Proxies[0].PortError == "" }))
}

func TestMetricsCountTrafficAndFollowTheConventions(t *testing.T) {
	t.Parallel()
	m := fast.startWithAdmin(t, "", proxyOnLink(serve(t, probe.Echo))+"[[proxy.web.rule]]\nname = 'a\"b'\nclient_rate = '1MB/s'\n"+
		proxyTable("dead", "127.0.0.1:1", `deny = "127.0.0.2"`)+adminTable)
	echoes(t, m.dial(t), "12345")
	echoes(t, m.dialUDP(t), "123")
	m.proxy(t, "dead").resetsNewConnection()
	m.write(t, "broken")
	m.command(t, "reload", 2, "nothing has changed", "weir.toml:1:")

	var metrics string
	missing := func(line string) bool { return !strings.Contains(metrics, "\nweir_"+line+"\n") }
	want := []string{
		`bytes_total{direction="down",proxy="web"} 8`,
		`link_bytes_total{direction="up",link="wan"} 8`,
		`rule_bytes_total{direction="up",proxy="web",rule="a\"b"} 8`,
		`datagrams_total{direction="up",proxy="web"} 1`,
		`dropped_datagrams_total{direction="up",proxy="web",reason="queue_full"} 0`,
		`connections{protocol="tcp",proxy="web"} 1`,
		`connections_refused_total{proxy="dead",reason="denied"} 0`,
		`upstream_dial_failures_total{proxy="dead",upstream="127.0.0.1:1"} 1`,
		`queue_wait_seconds_bucket{direction="up",proxy="web",le="0"} 2`,
		`limit_bytes_per_second{direction="up",key="client_rate",proxy="web"} 1e+06`,
		`link_limit_bytes_per_second{direction="down",key="rate",link="wan"} 1.25e+07`,
		`config_last_reload_successful 0`,
	}
	if m.Await(func() bool {
		metrics = m.mustCall(t, "GET", "/metrics", "")
		return !slices.ContainsFunc(want, missing)
	}) != nil {
		t.Errorf("%q are not in\n%s", slices.DeleteFunc(want, func(line string) bool { return !missing(line) }), metrics)
	}
	if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v, %v", problems, err)
	}
	reference, err := os.ReadFile("../docs/api.md")
	must(t, err)
	for _, name := range regexp.MustCompile(`# TYPE weir_(?:link_)?(\S+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(string(reference), "`"+name[1]+"`") {
			t.Errorf("the reference lacks %s", name[1])
		}
	}
}

func TestTheCommandsSayWhatIsInForce(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the socket's path is a Unix one")
	}
	dir, err := os.MkdirTemp("", "weir") //nolint:usetesting // a socket's path must be short
	must(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "s")
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	must(t, err)
	stale.SetUnlinkOnClose(false)
	must(t, stale.Close())

	m := fast.startWithAdmin(t, "", proxyOnLink(serve(t, probe.Echo))+"[[proxy.web.rule]]\nname = 'acme'\nfrom = '10.0.0.0/8'\ndelay = '1ms'\n"+
		"[proxy.\"\\u001b[2J\"]\nlisten = 0\nupstream = 'a.invalid:1'\n"+fmt.Sprintf("[admin]\nlisten = 'unix:%s'", socket))
	if out := m.command(t, "status", 0, "link.wan down 0 bit/s 100 Mbit/s", "web: nothing has come to "+m.address); strings.Contains(out, "\x1b") {
		t.Error("a name reaches the terminal as a control sequence")
	}
	echoes(t, m.dial(t), "hello")
	m.command(t, "status --json", 0, `"clients":[{"name":"127.0.0.1"`)
	m.command(t, "set web down.rate=1mbit delay=80ms", 0, "web down 1 Mbit/s (125 kB/s), delay 80ms up unlimited, delay 80ms overridden")
	m.command(t, "set link.wan up.rate=5mbit --for 1h", 0, "up 5 Mbit/s", "up.rate=5mbit (for ")
	m.command(t, "set web/acme client_rate=2mbit", 0, "web/acme down 1 Mbit/s (125 kB/s), 2 Mbit/s (250 kB/s) for each client")
	m.command(t, "unset web delay", 0, "web down 1 Mbit/s (125 kB/s) up unlimited overridden down.rate=1mbit")
	m.command(t, "status", 0, "web: overridden: down.rate=1mbit", "127.0.0.1 web 1")
	m.command(t, "unset web/acme", 0, "web/acme down 1 Mbit/s (125 kB/s), delay 1ms")
	m.command(t, "set wbe rate=1mbit", 2, `did you mean "web"?`)
	m.command(t, "set web rate=1", 2, `rate: "1" has no unit`)
	m.command(t, "set web rate", 2, "KEY=VALUE")
	m.command(t, "reload", 0, "web down unlimited", "Dropped from web: down.rate=1mbit", "Dropped from link.wan")
	m.awaitLog(t, `msg="override dropped" target=web was="down.rate=1mbit"`)

	m.Kill()
	m.command(t, "status", 1, "no weir answers at unix:"+socket, "--admin ADDRESS")
}
