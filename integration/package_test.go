package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// runMaintainerScript runs a script of the .deb as if systemd were running, and returns
// the commands that it called. The commands are stubs that record their arguments and fail.
func runMaintainerScript(t *testing.T, call string) string {
	t.Helper()
	dir, args := t.TempDir(), strings.Fields(call)
	script, err := os.ReadFile(filepath.Join("../.dist", args[0]))
	must(t, err)
	var stubs strings.Builder
	for name, status := range map[string]string{"systemctl": "1", "deb-systemd-invoke": "1", "deb-systemd-helper": "1", "rm": "0"} {
		// Some shells forbid a hyphen in a function's name, but all allow one in an alias.
		stubs.WriteString("alias " + name + "='record " + status + " " + name + "'\n")
	}
	stubs.WriteString(`record() { status=$1; shift; echo "$@" >>calls; return $status; }` + "\n: >calls\n")
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", stubs.String() + strings.ReplaceAll(string(script), "/run/systemd/system", dir)}, args...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v: %s", call, err, out)
	}
	calls, err := os.ReadFile(filepath.Join(dir, "calls"))
	must(t, err)
	return strings.ReplaceAll(strings.TrimSpace(string(calls)), "\n", "; ")
}

func TestMaintainerScriptsUseDebiansHelpersAndOutliveTheirFailure(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	const (
		reload  = "systemctl --system daemon-reload"
		install = "deb-systemd-helper debian-installed weir.service; deb-systemd-helper update-state weir.service; " + reload
	)
	for call, want := range map[string]string{
		"postinstall configure":     install,
		"postinstall configure 1.0": install + "; deb-systemd-invoke try-restart weir.service",
		"preremove upgrade 2.0":     "",
		"preremove remove":          "deb-systemd-invoke stop weir.service",
		"postremove upgrade 2.0":    "",
		"postremove remove":         reload,
		"postremove purge":          "rm -f /etc/weir/environment; deb-systemd-helper purge weir.service",
	} {
		if got := runMaintainerScript(t, call); got != want {
			t.Errorf("%s called %q, want %q", call, got, want)
		}
	}
}
