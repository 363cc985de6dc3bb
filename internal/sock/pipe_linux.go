package sock

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/buffer"
)

const (
	// Together the pipes take a quarter of the 64 MiB that fs.pipe-user-pages-soft allows an
	// unprivileged user by default. Beyond that allowance, all of the user's new pipes are tiny.
	maxPipes = 64
	pipeSize = 256 << 10

	// maxSplice is the most bytes spliced into a pipe at once. It exceeds pipeSize because a pipe's
	// capacity is counted in fragments, and a fragment can be larger than a page.
	maxSplice = 512 << 10
)

// A pipe is the kernel buffer through which splice moves data from one socket to another.
type pipe struct {
	writeFD, readFD int
	held            int // The number of bytes in the pipe.
	reserved        int // The number of bytes charged to the memory budget.
}

// A pipePool lends out pipes. A stream keeps a pipe only until the pipe's data has been written.
type pipePool struct {
	memory buffer.Budget
	limit  int

	// mu guards the remaining fields. No other lock is taken while mu is held.
	mu      sync.Mutex
	free    []*pipe
	open    int
	streams int // The number of open streams.
}

// get returns an empty pipe for up to n bytes. It returns nil if there is no pipe or no memory, and
// then the caller must copy the data.
func (pool *pipePool) get(n int) *pipe {
	n = min(n, maxSplice)
	if !pool.memory.Reserve(n) {
		return nil
	}
	p := pool.take()
	if p == nil {
		pool.memory.Release(n)
		return nil
	}
	p.reserved = n
	return p
}

// take returns a free pipe or opens a new one. It returns nil if the limit is reached or pipe2 fails.
func (pool *pipePool) take() *pipe {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if last := len(pool.free) - 1; last >= 0 {
		p := pool.free[last]
		pool.free = pool.free[:last]
		return p
	}
	var fds [2]int
	if pool.open == pool.limit || unix.Pipe2(fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		return nil
	}
	pool.open++
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // A pipe of the default size works too, only slower.
	return &pipe{readFD: fds[0], writeFD: fds[1]}
}

// put returns a pipe to the pool. A pipe that still holds data is closed instead, which discards the
// data.
func (pool *pipePool) put(p *pipe) {
	pool.memory.Release(p.reserved)
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if p.held > 0 {
		pool.close(p)
	} else {
		pool.free = append(pool.free, p)
	}
}

func (pool *pipePool) close(p *pipe) {
	closeFD(p.writeFD)
	closeFD(p.readFD)
	pool.open--
}

// join records that a stream was opened.
func (pool *pipePool) join() {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.streams++
}

// leave records that a stream was closed. After the last stream it closes the free pipes, so that an
// idle process holds none.
func (pool *pipePool) leave() {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.streams--
	if pool.streams == 0 {
		for _, p := range pool.free {
			pool.close(p)
		}
		pool.free = nil
	}
}
