package admin

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/sock"
)

// idleTime is how long an admin server keeps a connection between requests.
const idleTime = 10 * time.Second

// An endpoint is an HTTP server whose address a reload can change: prepare, and then
// either abandon, or retire and commit.
type endpoint struct {
	key     string
	handler http.Handler
	limiter *web.Limiter
	log     *slog.Logger
	listen  func(address string) (net.Listener, error)

	address  string // empty while there is no server
	listener net.Listener
	server   *web.Server
	serving  sync.WaitGroup

	nextAddress  string
	nextListener net.Listener
}

func (e *endpoint) prepare(address string) (err error) {
	e.nextAddress = address
	if address == e.address || address == "" {
		return nil
	}
	e.nextListener, err = e.listen(address)
	if sock.IsAddressInUse(err) && e.listener != nil && portOf(address) == portOf(e.listener.Addr().String()) {
		_ = e.listener.Close() // it is in the way
		e.listener = nil
		e.nextListener, err = e.listen(address)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.key, err)
	}
	return nil
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address) // a path has none
	return port
}

func (e *endpoint) abandon() {
	if e.nextListener != nil {
		_ = e.nextListener.Close() // it is open
	}
	e.nextAddress, e.nextListener = e.address, nil
	if e.server == nil || e.listener != nil {
		return
	}
	if l, err := e.listen(e.address); err == nil {
		e.serve(l)
	} else {
		e.log.Error("cannot listen again", "key", e.key, "error", err)
		e.address = "" // so that the next reload tries
	}
}

// retire stops the server if its address is to change. The request that asked for
// the reload still gets its answer.
func (e *endpoint) retire() {
	old := e.server
	if old == nil || e.nextAddress == e.address {
		return
	}
	old.DisableKeepAlives()
	if e.listener != nil {
		_ = e.listener.Close() // it is open
	}
	e.server, e.listener = nil, nil
	e.serving.Go(func() { old.Shutdown(time.Second) })
}

func (e *endpoint) commit() {
	l := e.nextListener
	e.address, e.nextListener = e.nextAddress, nil
	if l == nil {
		return
	}
	e.server = web.NewServer(e.handler, e.limiter, idleTime, e.log)
	e.serve(l)
	at := "http://" + l.Addr().String()
	if _, isUnix := config.SocketPath(e.address); isUnix {
		at = e.address
	}
	e.log.Info("serving", "key", e.key, "at", at)
}

func (e *endpoint) serve(l net.Listener) {
	server := e.server
	e.listener = l
	e.serving.Go(func() { server.Serve(l) })
}

func (e *endpoint) close() {
	e.nextAddress = ""
	e.retire()
	e.serving.Wait()
}

// A protectedListener is kept from the clients of forward proxies until it is closed.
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
	// A weir that was killed has left its socket behind.
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if sock.IsRefused(err) {
			_ = os.Remove(path) // or else listening fails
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

// isPrivate reports whether only this host can reach an address.
func isPrivate(address string) bool {
	if _, isUnix := config.SocketPath(address); isUnix {
		return true
	}
	at, err := net.ResolveTCPAddr("tcp", address)
	return err != nil || at.IP.IsLoopback() // what does not resolve will not be bound
}
