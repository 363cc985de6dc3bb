// Package child runs a command behind weir's proxies, for weir exec.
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

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

// Exit statuses, as shells have them.
const (
	failed        = 1
	notExecutable = 126
	notFound      = 127
	signalled     = 128 // plus the signal's number
)

// A Command is a program, and the proxies that run while it does.
type Command struct {
	Args   []string
	Server *proxy.Server
	Report io.Writer // gets what went through
	JSON   bool      // has Report written as log lines in JSON

	AllowUnused bool
	// Interactive says that a terminal sends its signals to the program too, so
	// that passing them on would double them.
	Interactive bool

	config config.Config
}

// Run returns the exit status for weir. It shuts the server down.
func (c Command) Run(ctx context.Context) int {
	server := c.Server
	c.config = server.Config()
	signals := make(chan os.Signal, 8)
	for _, s := range passedOn {
		if !signal.Ignored(s) { // as under nohup, which then holds for the program too
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, c.environment()
	if err := cmd.Start(); err != nil {
		c.say(slog.LevelError, err.Error())
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return notFound
		}
		return notExecutable
	}
	status := c.wait(cmd, signals)

	c.config = server.Config() // it may have been reloaded

	// What the program sent last may still be on its way.
	drain, endNow := context.WithTimeout(ctx, c.config.DrainTime())
	defer endNow()
	go func() {
		select {
		case <-signals:
			endNow()
		case <-drain.Done():
		}
	}()
	defer time.AfterFunc(2*time.Second, func() {
		c.say(slog.LevelInfo, fmt.Sprintf("waiting up to %s for open connections; pass --drain 0 to exit at once", c.config.DrainTime()))
	}).Stop()
	if server.Shutdown(drain) != nil {
		c.say(slog.LevelWarn, "the connections that were still open have been reset")
	}

	if !c.summarize(server.Snapshot()) {
		status = max(status, failed)
	}
	return status
}

func (c Command) wait(cmd *exec.Cmd, signals <-chan os.Signal) int {
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its state says how it went
		close(exited)
	}()
	for {
		select {
		case s := <-signals:
			if !c.Interactive || s != os.Interrupt && s != syscall.SIGQUIT {
				_ = cmd.Process.Signal(s) // it may have just ended
			}
		case <-exited:
			if how, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && how.Signaled() {
				return signalled + int(how.Signal())
			}
			return cmd.ProcessState.ExitCode()
		}
	}
}
