// Package process builds weir, runs it and other programs as child processes, and measures their use
// of resources. The measurements come from /proc, so they work only on Linux.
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

// Build compiles weir into dir with the given flags for go build, and returns the binary's path.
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

// A Process is a running program whose standard output and standard error are captured.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs a program. The caller must call Kill or Wait.
func Start(program string, args ...string) (*Process, error) {
	p := &Process{cmd: exec.CommandContext(context.Background(), program, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Process.Wait reads the result from ProcessState.
		close(p.exited)
	}()
	return p, nil
}

// StartRedis runs a redis-server without persistence, and waits until it is ready. The first argument
// may be the name of a configuration file, which Redis Sentinel requires.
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

// Write appends to the captured output.
func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output returns everything that the process has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await polls until ready returns true. It returns an error if the process exits first, or after 30
// seconds.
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

// Signal sends a signal to the process.
func (p *Process) Signal(s os.Signal) error { return p.cmd.Process.Signal(s) }

// Wait waits for the process to exit, and returns its exit status, or -1 if a signal killed it.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Kill kills the process and waits for it to exit.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // The process may have exited already.
	p.Wait()
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

func (p *Process) proc(name string) string {
	return filepath.Join("/proc", strconv.Itoa(p.PID()), name)
}

// CPU returns the user and system CPU time that the process's threads have used.
func (p *Process) CPU() (total time.Duration) {
	threads, _ := filepath.Glob(p.proc("task/*/schedstat")) // Glob fails only for a malformed pattern.
	for _, name := range threads {
		total += time.Duration(numberIn(name, 0))
	}
	return total
}

// Resident returns the resident set size in bytes, which excludes the kernel's socket buffers.
func (p *Process) Resident() int64 { return numberIn(p.proc("statm"), 1) * int64(os.Getpagesize()) }

// Descriptors returns the number of file descriptors that the process has open.
func (p *Process) Descriptors() int {
	entries, _ := os.ReadDir(p.proc("fd")) // A process that has exited has no entries.
	return len(entries)
}

// numberIn returns the integer in a space-separated field of a file, counting fields from zero. It
// returns zero if the file cannot be read.
func numberIn(name string, field int) int64 {
	text, _ := os.ReadFile(name)
	if fields := strings.Fields(string(text)); field < len(fields) {
		n, _ := strconv.ParseInt(fields[field], 10, 64)
		return n
	}
	return 0
}
