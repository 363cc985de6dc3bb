package sock

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"
)

// An AcceptHandler receives the connections and errors of a [Listener]. Its methods are called one at
// a time, and must not block.
type AcceptHandler interface {
	// Accept takes ownership of a new connection.
	Accept(Conn)
	// Failed reports that accept failed, usually because the process is out of file descriptors. The
	// listener retries after a pause, during which new connections wait in the listen backlog.
	Failed(error)
}

// A Listener is a listening TCP socket. It is safe for concurrent use.
type Listener interface {
	// Start begins accepting connections. It must be called only once.
	Start(AcceptHandler) error
	// SetSizing sets the segment size and initial receive window of future connections.
	SetSizing(Sizing)
	// Close releases the port. The handler may still receive a connection that was accepted earlier.
	Close()
}

// listenTCP opens a listening socket, and returns it with its bound address. It calls prepare before
// listen(2), so that even the first connection inherits the options that prepare sets.
func listenTCP(at netip.AddrPort, prepare func(fd uintptr)) (*net.TCPListener, netip.AddrPort, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error { return raw.Control(prepare) }}
	config.SetMultipathTCP(false) // MPTCP sockets lack ioctls and options that a Stream needs.
	l, err := config.Listen(context.Background(), NetworkOf("tcp", at), net.TCPAddrFromAddrPort(at).String())
	if err != nil {
		return nil, at, err
	}
	tcp, _ := l.(*net.TCPListener)
	return tcp, AddrPort(l.Addr()), nil
}

// A backoff is the pause after a failed accept. It doubles with each failure, from 5 ms to 250 ms.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	const shortest, longest = backoff(5 * time.Millisecond), backoff(250 * time.Millisecond)
	*b = min(max(*b*2, shortest), longest)
	return time.Duration(*b)
}

func (n *portableNetwork) ListenTCP(at netip.AddrPort) (Listener, netip.AddrPort, error) {
	l, at, err := listenTCP(at, func(uintptr) {}) // Adopt sets the options of each connection.
	if err != nil {
		return nil, at, err
	}
	return &portableListener{network: n, listener: l}, at, nil
}

// A portableListener implements [Listener] with a goroutine that blocks in accept.
type portableListener struct {
	network  *portableNetwork
	listener *net.TCPListener
	current  atomic.Int32 // The Quantum of the Sizing that was last applied.
}

func (l *portableListener) Start(h AcceptHandler) error {
	l.network.workers.Go(func() {
		var pause backoff
		for {
			switch c, err := l.listener.AcceptTCP(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				h.Failed(err)
				time.Sleep(pause.next())
			default:
				pause = 0
				h.Accept(Adopt(c))
			}
		}
	})
	return nil
}

func (l *portableListener) SetSizing(t Sizing) {
	if l.current.Swap(t.Quantum) != t.Quantum {
		loopback := AddrPort(l.listener.Addr()).Addr().IsLoopback()
		_ = control(l.listener, func(fd uintptr) { sizeListener(fd, t, loopback) }) // A closed listener needs no options.
	}
}

func (l *portableListener) Close() { _ = l.listener.Close() }
