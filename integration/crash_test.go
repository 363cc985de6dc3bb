package integration

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// preventsRestart reports whether the systemd unit leaves weir stopped after it has ended
// with an exit status, which is -1 if a signal killed it.
func preventsRestart(t *testing.T, status int) bool {
	t.Helper()
	unit, err := os.ReadFile("../.dist/weir.service")
	must(t, err)
	listed := regexp.MustCompile(`(?m)^RestartPreventExitStatus=(.*)`).FindStringSubmatch(string(unit))[1]
	return status == 0 || slices.Contains(strings.Fields(listed), strconv.Itoa(status))
}

func TestSystemdRestartsACrashedWeir(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	// Go's runtime treats these signals like a fatal error.
	for _, signal := range []syscall.Signal{syscall.SIGSEGV, syscall.SIGABRT, syscall.SIGQUIT} {
		address := reserveAddress(t)
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -c 0 && exec "$@"`, "sh", weirBinary, "run", "--listen", address, "--upstream", "127.0.0.1:1")
		must(t, cmd.Start())
		awaitPort(t, address)
		must(t, cmd.Process.Signal(signal))
		if err := cmd.Wait(); preventsRestart(t, cmd.ProcessState.ExitCode()) {
			t.Errorf("after %v it ended with %v, so it would stay down", signal, err)
		}
	}
}

func TestSystemdDoesNotRestartWeirOnABadFile(t *testing.T) {
	t.Parallel()
	valid := proxyTable("test", "127.0.0.1:1")
	for _, text := range []string{"[proxy", valid + "rate = 'fast'", valid + "down.trace = 'missing'", valid + "[admin]\nlisten = 0\ntoken_file = 'missing'"} {
		m := adminWeir{file: t.TempDir() + "/weir.toml"}
		m.write(t, text)
		cmd := exec.CommandContext(t.Context(), weirBinary, "run", "--config", m.file)
		if out, err := cmd.CombinedOutput(); err == nil || !preventsRestart(t, cmd.ProcessState.ExitCode()) {
			t.Errorf("%q ended with %v: %s", text, err, out)
		}
	}
}
