package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

// The test scripts have one custom command: "exits STATUS ARGUMENTS…" runs weir and checks its exit status.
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

func TestSystemdIsNotifiedOfTheStartAndTheStop(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	name := fmt.Sprint("@weir-test-", os.Getpid())
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	must(t, err)
	setUpConn(t, socket)
	w := launch(t, "env", "NOTIFY_SOCKET="+name, weirBinary, "run", "--listen=0", "--upstream=127.0.0.1:1")
	for _, want := range []string{"READY=1", "STOPPING=1"} {
		message := make([]byte, 100)
		n, err := socket.Read(message)
		if err != nil || string(message[:n]) != want {
			t.Fatalf("got %q and %v, want %s", message[:n], err, want)
		}
		_ = w.Signal(syscall.SIGTERM) // The process may have exited before the second signal.
	}
}
