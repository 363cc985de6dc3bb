// Package child runs the command of weir exec as a child process. child.go starts the command,
// forwards signals to it and drains the proxies when it exits. environment.go points the
// command's proxy variables at weir, and report.go summarizes its traffic.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/config"
)

// These exit statuses follow the conventions of POSIX shells.
const (
	exitFailure       = 1
	exitNotExecutable = 126
	exitNotFound      = 127
	exitSignalBase    = 128 // The signal's number is added to this.
)

// A Command is a program to run, and the proxies that shape its traffic.
type Command struct {
	Args    []string
	Service *admin.Service

	// Report receives weir's own messages, such as the traffic summary.
	Report io.Writer
	// JSON selects JSON log lines for Report, in place of plain text.
	JSON bool
	// AllowUnused accepts a run in which no traffic came through the proxies.
	AllowUnused bool
	// Interactive means that weir runs in a terminal. The terminal sends SIGINT and SIGQUIT
	// to the program too, so weir must not forward them.
	Interactive bool

	config config.Config
}

// Run runs the program, drains the service, and returns the exit status for weir.
func (c Command) Run(ctx context.Context) int {
	c.config = c.Service.Config()
	signals := make(chan os.Signal, 8)
	for _, s := range forwardedSignals {
		// A signal that is ignored, as under nohup, must stay ignored for the program.
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = c.environment()
	if err := cmd.Start(); err != nil {
		c.print(slog.LevelError, err.Error())
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exitNotFound
		}
		return exitNotExecutable
	}
	status := c.wait(cmd, signals)

	c.config = c.Service.Config() // The configuration may have been reloaded.

	// The program's last bytes may still be in a queue or a delay line.
	notice := time.AfterFunc(2*time.Second, func() {
		c.print(slog.LevelInfo, fmt.Sprintf("waiting up to %s for open connections; pass --drain 0 to exit at once", c.config.DrainTime()))
	})
	defer notice.Stop()
	if err := c.Service.Drain(ctx, signals); err != nil {
		c.print(slog.LevelWarn, err.Error())
	}

	if failure := c.summarize(c.Service.Snapshot()); failure != "" {
		c.print(slog.LevelError, failure)
		status = max(status, exitFailure)
	}
	return status
}

// wait forwards signals to the program until it exits, and returns its exit status.
func (c Command) wait(cmd *exec.Cmd, signals <-chan os.Signal) int {
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(exited)
	}()
	for {
		select {
		case s := <-signals:
			fromTerminal := c.Interactive && (s == os.Interrupt || s == syscall.SIGQUIT)
			if !fromTerminal {
				_ = cmd.Process.Signal(s) // This fails if the program has just exited.
			}
		case <-exited:
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitSignalBase + int(status.Signal())
			}
			return cmd.ProcessState.ExitCode()
		}
	}
}
