package admin

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/sock"
)

// idleTimeout is how long the HTTP servers keep a connection open between requests.
const idleTimeout = 10 * time.Second

// An endpoint is an HTTP server whose address a reload can change. The change is a
// two-phase commit: call prepare, and then either rollback, or stopOldServer and commit.
type endpoint struct {
	service *Service
	key     string // This configuration key names the endpoint in messages.
	handler http.Handler

	address  string // The address is empty while there is no server.
	listener net.Listener
	server   *web.Server
	serving  sync.WaitGroup

	// These hold the result of prepare until commit or rollback.
	nextAddress  string
	nextListener net.Listener
}

// prepare binds a new address without serving it yet. An empty address means no server.
func (e *endpoint) prepare(address string) (err error) {
	e.nextAddress = address
	if address == e.address || address == "" {
		return nil
	}
	e.nextListener, err = e.service.Listen(address)
	if sock.IsAddressInUse(err) && e.listener != nil && portOf(address) == portOf(e.listener.Addr().String()) {
		// The old listener holds the same port. If the reload fails, rollback binds it again.
		_ = e.listener.Close()
		e.listener = nil
		e.nextListener, err = e.service.Listen(address)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.key, err)
	}
	return nil
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address) // The port of a Unix socket is "".
	return port
}

// rollback undoes prepare.
func (e *endpoint) rollback() {
	if e.nextListener != nil {
		_ = e.nextListener.Close()
	}
	e.nextAddress, e.nextListener = e.address, nil
	if e.server == nil || e.listener != nil {
		return
	}
	if l, err := e.service.Listen(e.address); err == nil {
		e.serve(l)
	} else {
		e.service.Log().Error("cannot listen again", "key", e.key, "error", err)
		e.address = "" // The next reload will then try to bind the address.
	}
}

// stopOldServer stops the server if its address is about to change. Requests in progress
// get a second to finish, so the request that asked for the reload still gets its response.
func (e *endpoint) stopOldServer() {
	old := e.server
	if old == nil || e.nextAddress == e.address {
		return
	}
	old.DisableKeepAlives()
	if e.listener != nil {
		_ = e.listener.Close()
	}
	e.server, e.listener = nil, nil
	e.serving.Go(func() { old.Shutdown(time.Second) })
}

// commit starts to serve the address that prepare bound.
func (e *endpoint) commit() {
	l := e.nextListener
	e.address, e.nextListener = e.nextAddress, nil
	if l == nil {
		return
	}
	e.server = e.service.NewHTTPServer(e.handler, idleTimeout)
	e.serve(l)
	at := "http://" + l.Addr().String()
	if _, isUnix := config.SocketPath(e.address); isUnix {
		at = e.address
	}
	e.service.Log().Info("serving", "key", e.key, "at", at)
}

func (e *endpoint) serve(l net.Listener) {
	server := e.server
	e.listener = l
	e.serving.Go(func() { server.Serve(l) })
}

func (e *endpoint) close() {
	e.nextAddress = ""
	e.stopOldServer()
	e.serving.Wait()
}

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

// Listen binds host:port or unix:PATH for an HTTP server that controls weir. The forward proxies
// refuse to connect their clients to that address.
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

// isHostLocal reports whether an address is reachable only from this host.
func isHostLocal(address string) bool {
	if _, isUnix := config.SocketPath(address); isUnix {
		return true
	}
	at, err := net.ResolveTCPAddr("tcp", address)
	return err != nil || at.IP.IsLoopback() // An address that does not resolve cannot be bound either.
}
