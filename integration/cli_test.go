package integration

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

// The scripts get one command of their own: "exits STATUS ARGUMENTS…" runs weir.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	taken := serve(t, probe.Handlers{})
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(weirBinary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("TAKEN", taken)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				if failure, ok := errors.AsType[*exec.ExitError](ts.Exec(weirBinary, args[1:]...)); ok {
					status = failure.ExitCode()
				}
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d", status)
				}
			},
		},
	})
}

func TestTheLogCanBeJSON(t *testing.T) {
	t.Parallel()
	p, err := process.Start(weirBinary, "run", "--listen=0", "--upstream=127.0.0.1:1", "--down-rate=10mbit", "--log-format=json")
	must(t, err)
	defer p.Kill()
	must(t, p.Await(func() bool { return strings.HasSuffix(p.Output(), "\n") }))
	var line struct {
		Up, Down string
		Reach    string `json:"reachable_from"`
	}
	must(t, json.Unmarshal([]byte(p.Output()), &line))
	if line.Up != "unlimited" || line.Down != "10 Mbit/s (1.25 MB/s)" || line.Reach != "this host only" {
		t.Errorf("the first line is %v", line)
	}
}
