package integration

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// runExec returns the exit status and the output of weir exec.
func runExec(t *testing.T, args ...string) (status int, output string) {
	t.Helper()
	p := spawn(t, weirBinary, append([]string{"exec"}, args...)...)
	return p.Wait(), p.Output()
}

func TestExecFailsIfTheProxyRefusedARequest(t *testing.T) {
	t.Parallel()
	needsProgram(t, "curl")
	status, output := runExec(t, "--", "sh", "-c", `curl -qs -x "$http_proxy" ftp://127.0.0.1:1/file; exit 0`)
	if status != 1 || !strings.Contains(output, "refused 1 request") || !strings.Contains(output, "does not speak") {
		t.Errorf("status %d: %s", status, output)
	}
}

func TestUnderExecAHostThatIsDownLooksDown(t *testing.T) {
	t.Parallel()
	needsProgram(t, "curl")
	for _, url := range []string{"http://localhost:1", "https://localhost:1", "ftp://localhost:1/file"} {
		status, output := runExec(t, "--allow-unused", "--", "curl", "-qs", url)
		if status == 0 || !strings.Contains(output, `could not connect to ["localhost:1"]`) || strings.Contains(output, "ignore the proxy") {
			t.Errorf("%s ended with status %d: %s", url, status, output)
		}
	}
	if status, output := runExec(t, "--", "sh", "-c", "curl -qs localhost:1; exit 0"); status != 1 || !strings.Contains(output, `was down: ["localhost:1"]`) {
		t.Errorf("status %d: %s", status, output)
	}
}

func TestExecWritesItsSummaryInJSON(t *testing.T) {
	t.Parallel()
	needsProgram(t, "curl")
	server := serveHTTP(t, httptest.NewServer, "a")
	status, output := runExec(t, "--log-format", "json", "--", "curl", "-qs", "-o", t.TempDir()+"/page", server.URL)
	var summary struct {
		Connections int
		DownBytes   int `json:"down_bytes"`
		Reached     []string
	}
	must(t, json.Unmarshal([]byte(output), &summary))
	if status != 0 || summary.Connections != 1 || summary.DownBytes < pageSize || !slices.Equal(summary.Reached, []string{server.Listener.Addr().String()}) {
		t.Errorf("status %d: %s", status, output)
	}
}
