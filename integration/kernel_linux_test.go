package integration

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/probe"
)

// hangingAddress returns a port whose backlog is full, so that dials hang.
func hangingAddress(t *testing.T) string {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	must(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	must(t, unix.Listen(fd, 0))
	bound, err := unix.Getsockname(fd)
	must(t, err)
	address := fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
	weir{address: address}.dial(t)
	return address
}

func TestAHangingDialBlocksNoOtherConnection(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, hangingAddress(t), `connect_timeout = "1h"`, `max_connections = 3`)
		for range 3 {
			w.dial(t)
		}
		if !w.resetsNewConnection() {
			t.Error("the fourth client was not accepted and refused")
		}
		w.interrupt(t)
		w.awaitLog(t, "stopping")
		w.stop(t)

		w = p.start(t, hangingAddress(t), `connect_timeout = "200ms"`)
		if !w.resetsNewConnection() {
			t.Error("the client was not reset")
		}
		w.awaitLog(t, "timeout")
	})
}

func TestAcceptingRecoversFromRunningOutOfDescriptors(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo))
		var limit unix.Rlimit
		must(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, nil, &limit))
		must(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
		conn := w.dial(t)
		w.awaitLog(t, "too many open files")

		before := w.CPU()
		time.Sleep(time.Second)
		if used := w.CPU() - before; used > 200*time.Millisecond {
			t.Errorf("waiting a second took %v of CPU", used)
		}
		must(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, &limit, nil))
		echoes(t, conn, "at last")
	})
}

func TestUrgentDataDoesNotStopAStream(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 100_000
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			pattern := make([]byte, 2*size)
			_, _ = probe.Pattern(1).Read(pattern)
			_, _ = c.Write(pattern[:size])
			raw, _ := c.SyscallConn()
			_ = raw.Write(func(fd uintptr) bool { return unix.Send(int(fd), []byte("!"), unix.MSG_OOB) == nil })
			_, _ = c.Write(pattern[size:])
		}), `rate = "10MB/s"`).dial(t)
		readPattern(conn).wantComplete(t, 2*size)
	})
}

func TestKernelDropsAreCountedSeparately(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const sent = 400 // This is 24 MB, and the socket buffer holds at most 8 MB.
		w := p.start(t, serve(t, probe.Handlers{}), udp)
		conn := w.dialUDP(t)
		must(t, w.Signal(unix.SIGSTOP))
		send(t, conn, slices.Repeat(distinctDatagrams(60_000), sent)...)
		must(t, w.Signal(unix.SIGCONT))
		w.awaitLog(t, "up.kernel=")
		if log := w.stop(t); loggedCount(t, log, "up.kernel") == 0 || loggedCount(t, log, "up.datagrams")+loggedCount(t, log, "up.dropped") != sent {
			t.Error("the counts do not add up")
		}
	})
}

// A readerFunc adapts a function to io.Reader.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestWritingToAClosedServerDoesNotTruncateItsAnswer(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		const size = 10_000_000
		closed := make(chan struct{}, 1)
		conn := p.start(t, serveTCP(t, func(c *net.TCPConn) {
			_ = sendPattern(c, size)
			_ = c.CloseWrite()
			awaitAcknowledged(c)
			_ = c.Close()
			closed <- struct{}{}
		}), `rate = "10MB/s"`).dial(t)

		late := 0
		readPattern(readerFunc(func(b []byte) (int, error) {
			if len(closed) > 0 && late < 3 {
				late++
				_, _ = conn.Write([]byte("late"))
			}
			time.Sleep(3 * time.Millisecond)
			return conn.Read(b)
		})).wantComplete(t, size)
	})
}

// awaitAcknowledged returns when the peer has acknowledged all that was written, and the FIN. A
// lingering close would not do, because any signal ends its wait.
func awaitAcknowledged(c *net.TCPConn) {
	raw, _ := c.SyscallConn()
	for unacked := 1; unacked > 0; time.Sleep(time.Millisecond) {
		if raw.Control(func(fd uintptr) { unacked, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }) != nil {
			return
		}
	}
}

// A splice of many small buffers sends several times, and hides a reset that arrives in between.
func TestAResetInTheMiddleOfASpliceIsStillAReset(t *testing.T) {
	t.Parallel()
	w := fast.start(t, serveTCP(t, func(c *net.TCPConn) {
		_, _ = c.Read(make([]byte, 1))
		abort(c)
	}), `connect_delay = "10ms"`)
	other := weir{address: serveTCP(t, func(c *net.TCPConn) { _, _ = io.Copy(io.Discard, c) })}.dial(t)
	for range 200 {
		conn := w.dial(t)
		var writeErr error
		for i := 0; i < 150 && writeErr == nil; i++ {
			_, writeErr = conn.Write(make([]byte, 400))
			_, _ = other.Write([]byte("gap")) // This keeps the kernel from merging the buffers.
		}
		if read := readPattern(conn); !isReset(writeErr) && !isReset(read.err) {
			t.Fatalf("the connection ended with %v", read.err)
		}
		abort(conn)
	}
}
