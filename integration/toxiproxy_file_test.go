package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

func TestTheToxicsOfAFileAreInForce(t *testing.T) {
	t.Parallel()
	for _, layout := range []string{`[%s]`, `{"proxies": [%s]}`} {
		file := filepath.Join(t.TempDir(), "proxies.json")
		entry := fmt.Sprintf(`{"name": "db", "listen": %q, "upstream": %q, "colour": "red",
			"toxics": [{"name": "slow", "type": "latency", "attributes": {"latency": 200}}]}`, anyAddress, serve(t, probe.Echo))
		must(t, os.WriteFile(file, fmt.Appendf(nil, layout, entry), 0o600))
		s := fast.startCompat(t, "-config", file)
		p, err := s.Proxy("db")
		must(t, err)
		start := time.Now()
		echoes(t, weir{address: p.Listen}.dial(t), "late")
		wantAtLeast(t, start, 200*time.Millisecond)
		must(t, p.RemoveToxic("slow"))
		s.awaitLog(t, "line=1 key=colour")
	}
}

// imageArguments returns the ENTRYPOINT or the CMD of the Dockerfile's toxiproxy target.
func imageArguments(t *testing.T, instruction string) (args []string) {
	t.Helper()
	dockerfile, err := os.ReadFile("../Dockerfile")
	must(t, err)
	must(t, json.Unmarshal(regexp.MustCompile(`(?s) AS toxiproxy\n.*?\n` + instruction + ` ([^\n]*)`).FindSubmatch(dockerfile)[1], &args))
	return args
}

func TestTheImageStartsAsTestcontainersStartsIt(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	dir := t.TempDir()
	program, file := filepath.Join(dir, imageArguments(t, "ENTRYPOINT")[0]), filepath.Join(dir, "tc-toxiproxy.json")
	must(t, os.Symlink(weirBinary, program))
	must(t, os.WriteFile(file, []byte(`[{"name": "db", "listen": "127.0.0.1:0", "upstream": "127.0.0.1:1", "enabled": true}]`), 0o600))
	for want, args := range map[string][]string{"{}": imageArguments(t, "CMD"), `"db"`: {"-host=0.0.0.0", "-config=" + file}} {
		w := weir{Process: spawn(t, program, append(args, "-port=0")...)}
		w.awaitLog(t, "Starting Toxiproxy HTTP server")
		address := w.adminAddress(t, "toxiproxy")
		if !strings.HasPrefix(address, "[::]:") && !strings.HasPrefix(address, "0.0.0.0:") {
			t.Errorf("with %q it listens only on %s", args, address)
		}
		api := adminWeir{admin: "127.0.0.1" + address[strings.LastIndex(address, ":"):]}
		if got := api.mustCall(t, "GET", "/proxies", ""); !strings.Contains(got, want) {
			t.Errorf("with %q it has %s", args, got)
		}
	}
}
