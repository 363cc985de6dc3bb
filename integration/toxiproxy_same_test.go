package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/probe"
)

// apiRequests has one request on each line: a method, a path and a body. $A and $B stand for
// free addresses, and $TAKEN for an address that is in use.
const apiRequests = `GET /proxies
GET /nothing
GET /metrics
PUT /proxies {}
GET /reset
GET /proxies/
GET /proxies/a
DELETE /proxies/a
PATCH /proxies/a {}
GET /proxies/a/toxics
POST /proxies/a/toxics {"type": "noop"}
POST /proxies
POST /proxies {"name": 
POST /proxies {"name": 5}
POST /proxies {"upstream": "127.0.0.1:1"}
POST /proxies {"name": "a"}
POST /proxies {"name": "a", "listen": "$TAKEN", "upstream": "127.0.0.1:1"}
POST /proxies {"name": "a", "listen": "1234", "upstream": "127.0.0.1:1"}
POST /proxies {"name": "a", "listen": "127.0.0.1:99999", "upstream": "127.0.0.1:1"}
POST /proxies {"NAME": "a", "listen": "$A", "Upstream": "127.0.0.1:1", "colour": "red", "toxics": [{"type": "noop"}]} and more
POST /proxies {"name": "a", "listen": "$B", "upstream": "127.0.0.1:1"}
POST /proxies {"name": "b", "listen": "$A", "upstream": "127.0.0.1:1"}
POST /proxies {"name": "<b c>", "listen": "nonsense", "upstream": "nowhere", "enabled": false}
GET /proxies/%3Cb%20c%3E
POST /proxies/%3Cb%20c%3E {"enabled": true}
PATCH /proxies/%3Cb%20c%3E {"listen": "$B", "enabled": true}
DELETE /proxies/%3Cb%20c%3E
GET /proxies/a/toxics
POST /proxies/a/toxics
POST /proxies/a/toxics {}
POST /proxies/a/toxics {"type": "Latency"}
POST /proxies/a/toxics {"type": "nothing", "stream": "sideways"}
POST /proxies/a/toxics {"type": "noop", "stream": ""}
POST /proxies/a/toxics {"type": "latency", "attributes": {"latency": "5"}}
POST /proxies/a/toxics {"type": "latency", "attributes": {"latency": 1.5}}
POST /proxies/a/toxics {"type": "latency", "attributes": {"LATENCY": 100, "colour": 1}}
POST /proxies/a/toxics {"type": "latency"}
POST /proxies/a/toxics {"type": "latency", "stream": "UpStream", "toxicity": 0.3, "attributes": null}
POST /proxies/a/toxics {"type": "bandwidth", "name": "narrow", "stream": "upstream", "toxicity": 0}
POST /proxies/a/toxics {"type": "slow_close", "attributes": {"delay": 5}}
POST /proxies/a/toxics {"type": "timeout"}
POST /proxies/a/toxics {"type": "reset_peer", "attributes": {"timeout": 9223372036854775807}}
POST /proxies/a/toxics {"type": "slicer", "attributes": {"average_size": 10, "delay": 3}}
POST /proxies/a/toxics {"type": "limit_data", "attributes": {"bytes": 7}}
POST /proxies/a/toxics {"type": "noop", "attributes": {"a": 1}}
GET /proxies/a/toxics/narrow
GET /proxies/a/toxics/none
PATCH /proxies/a/toxics/none {}
DELETE /proxies/a/toxics/none
PATCH /proxies/a/toxics/narrow
PATCH /proxies/a/toxics/latency_downstream {"attributes": {"jitter": 5}, "name": "other", "stream": "upstream"}
POST /proxies/a/toxics/latency_downstream {"toxicity": 0.25}
DELETE /proxies/a/toxics/timeout_downstream
GET /proxies
PATCH /proxies/a {"enabled": "no"}
PATCH /proxies/a {"name": "ignored", "upstream": "127.0.0.1:2"}
POST /proxies/a {"listen": "$B"}
POST /proxies/a {"enabled": false}
POST /reset
GET /proxies
POST /populate {}
POST /populate []
POST /populate [{"name": "x", "upstream": "127.0.0.1:1"}, {"upstream": "127.0.0.1:1"}]
POST /populate [{"name": "x"}]
POST /proxies/a/toxics {"type": "noop"}
POST /populate [{"name": "a", "listen": "$B", "upstream": "127.0.0.1:3"}, {"name": "off", "upstream": "127.0.0.1:1", "enabled": false}]
POST /populate [{"name": "c", "listen": "$A", "upstream": "127.0.0.1:1"}, {"name": "d", "listen": "$A", "upstream": "127.0.0.1:1"}]
GET /proxies`

// decoderDetail matches the part of a JSON error that names Go types, which differ between the two servers.
var decoderDetail = regexp.MustCompile(`(json: cannot unmarshal \w+) [^"]*`)

// apiResponses returns a server's responses to apiRequests, with the JSON keys sorted.
func apiResponses(t *testing.T, api adminWeir, addresses *strings.Replacer) (all []string) {
	t.Helper()
	for line := range strings.Lines(addresses.Replace(apiRequests)) {
		parts := append(strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3), "")
		status, answer := api.call(t, parts[0], parts[1], parts[2])
		var value any
		if json.Unmarshal([]byte(strings.ReplaceAll(answer, `"Logger":{},`, "")), &value) == nil {
			text, _ := json.Marshal(value)
			answer = decoderDetail.ReplaceAllString(strings.ReplaceAll(string(text), `\"`, "'"), "$1")
		}
		all = append(all, fmt.Sprintf("%s\n\t%d %s", strings.TrimSpace(line), status, answer))
	}
	return all
}

// startToxiproxy runs Toxiproxy's own server.
func startToxiproxy(t *testing.T) adminWeir {
	t.Helper()
	needsLinux(t)
	original := adminWeir{admin: reserveAddress(t)}
	host, port, _ := net.SplitHostPort(original.admin)
	original.Process = spawn(t, needsProgram(t, "toxiproxy-server"), "-host", host, "-port", port)
	must(t, original.Await(func() bool {
		conn, err := probe.DialTCP(original.admin, "")
		return err == nil && conn.Close() == nil
	}))
	return original
}

func TestToxiproxyItselfGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	original := startToxiproxy(t)
	addresses := strings.NewReplacer("$A", reserveAddress(t), "$B", reserveAddress(t), "$TAKEN", serve(t, probe.Handlers{}))
	want := apiResponses(t, original, addresses)
	original.Kill()
	for i, got := range apiResponses(t, fast.startCompat(t).adminWeir, addresses) {
		if got != want[i] {
			t.Errorf("weir: %s\nToxiproxy: %s", got, want[i])
		}
	}
}

// repeatListen creates a proxy with a toxic, and then sends its listen address again. It
// returns the status of that request, and what became of the toxic and of a connection.
func repeatListen(t *testing.T, api adminWeir, upstream, route, first, second string, enabled bool) string {
	t.Helper()
	for range 20 { // Retry, because another socket may take the port while it is closed.
		_, port, _ := net.SplitHostPort(reserveAddress(t))
		body := func(listen string) string {
			return fmt.Sprintf(`{"name": "a", "listen": %q, "upstream": %q, "enabled": %t}`, strings.ReplaceAll(listen, "$P", port), upstream, enabled)
		}
		api.call(t, "DELETE", "/proxies/a", "")
		if status, answer := api.call(t, "POST", "/proxies", body(first)); strings.Contains(answer, "in use") {
			continue
		} else if status != http.StatusCreated {
			return fmt.Sprint("creating it got ", status) // This happens if the host has no IPv6.
		}
		api.mustCall(t, "POST", "/proxies/a/toxics", `{"type": "noop"}`)
		var conn *net.TCPConn
		if enabled {
			conn = weir{address: "127.0.0.1:" + port}.dial(t)
			echoes(t, conn, "before")
		}
		request := body(second)
		if route == "/populate" {
			request = "[" + request + "]"
		}
		status, answer := api.call(t, "POST", route, request)
		if strings.Contains(answer, "in use") {
			continue
		}
		var echo string
		if enabled {
			echo, _ = sendAndReadAll(conn, "after")
		}
		return fmt.Sprintf("status %d, toxics %s, echo %q", status, strings.TrimSpace(api.mustCall(t, "GET", "/proxies/a/toxics", "")), echo)
	}
	t.Fatal("no port stayed free")
	return ""
}

func TestToxiproxyItselfReplacesTheSameProxies(t *testing.T) {
	t.Parallel()
	original, compatServer, upstream := startToxiproxy(t), fast.startCompat(t).adminWeir, serve(t, probe.Echo)
	spellings := []string{"0.0.0.0:$P", ":$P", "[::]:$P", "127.0.0.1:$P", "localhost:$P", "[::ffff:127.0.0.1]:$P", "127.0.0.1:0$P"}
	for _, route := range []string{"/populate", "/proxies/a"} {
		for _, enabled := range []bool{true, false} {
			for _, first := range spellings {
				for _, second := range append([]string{"127.0.0.1:0", "", "$P"}, spellings...) {
					want := repeatListen(t, original, upstream, route, first, second, enabled)
					if got := repeatListen(t, compatServer, upstream, route, first, second, enabled); got != want {
						t.Errorf("%s from %q to %q, enabled %t\nweir: %s\nToxiproxy: %s", route, first, second, enabled, got, want)
					}
				}
			}
		}
	}
}
