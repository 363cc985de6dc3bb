// Package process builds weir, runs it or a peer, and reads what that costs.
// The readings come from /proc, so they need Linux.
package process

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Build compiles weir into dir with the given flags, and returns its path.
func Build(dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "weir")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	args := append(append([]string{"build", "-o", binary}, flags...), "github.com/weir/weir/cmd/weir")
	if out, err := exec.CommandContext(context.Background(), "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, nil
}

// A Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs a program. The caller must kill it, or wait for it.
func Start(program string, args ...string) (*Process, error) {
	p := &Process{cmd: exec.CommandContext(context.Background(), program, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // its state says how it went
		close(p.exited)
	}()
	return p, nil
}

// StartRedis runs a redis-server that saves nothing, and waits until it listens. The
// first argument may be the name of a configuration file, which a Sentinel needs.
func StartRedis(address string, args ...string) (*Process, error) {
	host, port, _ := net.SplitHostPort(address)
	ready := "+monitor master"
	if !slices.Contains(args, "--sentinel") {
		ready, args = "Ready to accept connections", slices.Concat(args, []string{"--save", ""})
	}
	p, err := Start("redis-server", slices.Concat(args, []string{"--bind", host, "--port", port})...)
	if err != nil {
		return nil, err
	}
	if err := p.Await(func() bool { return strings.Contains(p.Output(), ready) }); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await polls until ready holds. It fails if the process ends first, or after
// half a minute.
func (p *Process) Await(ready func() bool) error {
	for deadline := time.Now().Add(30 * time.Second); !ready(); {
		select {
		case <-p.exited:
			if ready() {
				return nil
			}
			return fmt.Errorf("%s ended:\n%s", p.cmd.Path, p.Output())
		case now := <-time.After(5 * time.Millisecond):
			if now.After(deadline) {
				return fmt.Errorf("%s is not ready:\n%s", p.cmd.Path, p.Output())
			}
		}
	}
	return nil
}

// Signal sends a signal.
func (p *Process) Signal(s os.Signal) error { return p.cmd.Process.Signal(s) }

// Wait returns the exit status, or -1 after a signal.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	p.Wait()
}

// PID returns the process's number.
func (p *Process) PID() int { return p.cmd.Process.Pid }

func (p *Process) proc(name string) string {
	return filepath.Join("/proc", strconv.Itoa(p.PID()), name)
}

// CPU returns the time that its threads have run, in the kernel or outside.
func (p *Process) CPU() (total time.Duration) {
	threads, _ := filepath.Glob(p.proc("task/*/schedstat")) // the pattern is sound
	for _, name := range threads {
		total += time.Duration(numberIn(name, 0))
	}
	return total
}

// Resident returns its memory in bytes, without the kernel's for its sockets.
func (p *Process) Resident() int64 { return numberIn(p.proc("statm"), 1) * int64(os.Getpagesize()) }

// Descriptors returns how many it has open.
func (p *Process) Descriptors() int {
	entries, _ := os.ReadDir(p.proc("fd")) // none, once it has ended
	return len(entries)
}

// numberIn returns a field of a file, or zero if the file is gone.
func numberIn(name string, field int) int64 {
	text, _ := os.ReadFile(name)
	if fields := strings.Fields(string(text)); field < len(fields) {
		n, _ := strconv.ParseInt(fields[field], 10, 64)
		return n
	}
	return 0
}
