package integration

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

// withFullStderr starts weir with a full pipe as its standard error. The process is killed
// if it still runs after waitTimeout.
func withFullStderr(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	needsLinux(t)
	unread, pipe, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	must(t, pipe.SetWriteDeadline(time.Now().Add(time.Second)))
	if _, err := pipe.Write(make([]byte, 4<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the pipe did not fill: %v", err)
	}
	ctx, kill := context.WithTimeout(t.Context(), waitTimeout)
	cmd := exec.CommandContext(ctx, weirBinary, args...)
	cmd.Stderr = pipe
	must(t, cmd.Start())
	t.Cleanup(func() {
		kill()
		_, _ = cmd.Wait(), unread.Close() // The test may have called Wait already.
	})
	return cmd
}

func wantExit(t *testing.T, cmd *exec.Cmd, status int) {
	t.Helper()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status {
		t.Errorf("%s: %v, want exit status %d", strings.Join(cmd.Args[1:], " "), err, status)
	}
}

// awaitPort waits until an address accepts connections.
func awaitPort(t *testing.T, address string) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(5 * time.Millisecond) {
		conn, err := probe.DialTCP(address, "")
		if err == nil {
			must(t, conn.Close())
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestAFullLogStopsNeitherRulesNorCommandsNorSignals(t *testing.T) {
	t.Parallel()
	m := adminWeir{weir: weir{address: reserveAddress(t)}, admin: reserveAddress(t)}
	cmd := withFullStderr(t, "run", "--listen", m.address, "--upstream", serve(t, probe.Echo), "--admin", m.admin,
		"--log-level", "debug", "--drain", "0", "--rule", "for=200ms state=stall")
	awaitPort(t, m.admin)
	echoes(t, m.dial(t), "after the stall")
	m.command(t, "set "+m.status(t).Proxies[0].Name+" delay=1ms", 0)
	m.command(t, "reload", 0)
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	wantExit(t, cmd, 0)
}

func TestAFullLogDoesNotStopTheToxiproxyAPI(t *testing.T) {
	t.Parallel()
	api := adminWeir{admin: reserveAddress(t)}
	host, port, _ := strings.Cut(api.admin, ":")
	cmd := withFullStderr(t, "toxiproxy", "-host", host, "-port", port)
	awaitPort(t, api.admin)
	api.mustCall(t, "GET", "/proxies", "")
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	wantExit(t, cmd, 0)
}

func TestAFullLogDoesNotKeepWeirFromExiting(t *testing.T) {
	for args, status := range map[string]int{
		"run --config missing.toml":                                   2,
		"run --upstream 127.0.0.1:1 --listen " + serve(t, probe.Echo): 1,
		"demo --log-level debug":                                      0,
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			wantExit(t, withFullStderr(t, strings.Fields(args)...), status)
		})
	}
}
