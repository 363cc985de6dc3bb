package admin

import (
	"errors"
	"io/fs"
	"net"
	"os"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/sock"
)

// A protectedListener is a listener that forward proxies refuse to connect to, until it is
// closed.
type protectedListener struct {
	net.Listener
	release func()
}

func (l protectedListener) Close() error {
	defer l.release()
	return l.Listener.Close()
}

// Listen binds host:port or unix:PATH for an HTTP server that controls weir. No client of a
// forward proxy can reach it.
func (s *Service) Listen(address string) (net.Listener, error) {
	path, isUnix := config.SocketPath(address)
	if !isUnix {
		l, err := net.Listen("tcp", address)
		if err != nil {
			return nil, err
		}
		return protectedListener{l, s.Protect(sock.AddrPort(l.Addr()))}, nil
	}
	// Remove a stale socket, which a killed weir leaves behind. A socket is stale if it refuses
	// connections.
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if sock.IsRefused(err) {
			_ = os.Remove(path) // If this fails, net.Listen reports the problem.
		}
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// isHostLocal reports whether only this host can reach an address.
func isHostLocal(address string) bool {
	if _, isUnix := config.SocketPath(address); isUnix {
		return true
	}
	at, err := net.ResolveTCPAddr("tcp", address)
	return err != nil || at.IP.IsLoopback() // An address that does not resolve cannot be bound either.
}
