package sock

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/buffer"
)

const (
	// Together the pipes take a quarter of the 64 MiB that a user other than root
	// may have by default, beyond which all of that user's new pipes are tiny.
	maxPipes = 64
	pipeSize = 256 << 10

	// maxSplice is the most that one pipe is given. A pipe counts fragments, not
	// bytes, so it can take more than its size.
	maxSplice = 512 << 10
)

// A pipe carries bytes from one socket to another without copying them.
type pipe struct {
	in, out  int
	held     int // bytes
	reserved int // of the memory budget
}

// A pipePool lends pipes for the length of a write.
type pipePool struct {
	memory buffer.Budget
	limit  int

	mu      sync.Mutex
	free    []*pipe
	open    int
	streams int // when the last has left, the free pipes are closed
}

// get returns an empty pipe for up to n bytes, or nil if the caller must copy.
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
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // a small pipe is only slower
	return &pipe{out: fds[0], in: fds[1]}
}

// put takes a pipe back. One that still holds bytes is closed with them.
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
	closeFD(p.in)
	closeFD(p.out)
	pool.open--
}

func (pool *pipePool) join() {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.streams++
}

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
