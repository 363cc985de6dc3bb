// Package child runs a command behind weir's proxies, for weir exec.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
)

// Exit statuses, as shells have them.
const (
	unused        = 1
	notExecutable = 126
	notFound      = 127
	signalled     = 128 // plus the signal's number
)

// A Command is a program, and the proxies that run while it does.
type Command struct {
	Args   []string
	Server *proxy.Server
	Report io.Writer // gets what went through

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
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, c.environment(server)
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(c.Report, "weir:", err)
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
		fmt.Fprintf(c.Report, "weir: waiting up to %s for open connections; --drain 0 would not\n", c.config.DrainTime())
	}).Stop()
	if server.Shutdown(drain) != nil {
		fmt.Fprintln(c.Report, "weir: the connections that were still open have been reset")
	}

	if !c.report(server.Snapshot()) && !c.AllowUnused {
		fmt.Fprint(c.Report, c.whyUnused(server))
		status = max(status, unused)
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

// forward returns the first forward proxy, or nil.
func (c Command) forward() *config.Proxy {
	if i := slices.IndexFunc(c.config.Proxies, func(p config.Proxy) bool { return p.Upstream == listener.Forward }); i >= 0 {
		return &c.config.Proxies[i]
	}
	return nil
}

func (c Command) environment(server *proxy.Server) []string {
	env := append(os.Environ(), "WEIR_ADDRESS="+server.Addr(c.config.Proxies[0].Name))
	p := c.forward()
	if p == nil {
		return env
	}
	// An inherited exemption would let traffic round the proxy. To Chromium this
	// one says not to exempt localhost, and to others it names no host.
	env = append(env, "no_proxy=<-loopback>", "NO_PROXY=<-loopback>")
	url := "=http://" + server.Addr(p.Name)
	for _, name := range []string{"http_proxy", "https_proxy", "all_proxy"} {
		env = append(env, name+url, strings.ToUpper(name)+url)
	}
	return append(env, "NODE_USE_ENV_PROXY=1")
}
