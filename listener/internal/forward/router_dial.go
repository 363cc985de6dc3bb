package forward

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"

	"github.com/weir/weir/internal/sock"
)

// An asyncDial is a connection that is being dialed on another goroutine.
type asyncDial struct {
	cancel context.CancelFunc

	mu              sync.Mutex
	conn            sock.Conn
	err             error
	done, abandoned bool
}

func (r *Router) dial(to origin) *asyncDial {
	ctx, cancel := context.WithCancel(context.Background())
	d := &asyncDial{cancel: cancel}
	r.options.Background(func() {
		defer cancel()
		conn, err := r.options.Dial(ctx, to.address)
		if err == nil && to.secure {
			conn, err = secure(ctx, conn, to.address)
		}
		d.finish(conn, err)
		r.waker.Wake()
	})
	return d
}

func secure(ctx context.Context, conn sock.Conn, address string) (sock.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(address) // The address is valid, since it has been dialed.
	conn, err := sock.TLSClient(ctx, conn, &tls.Config{ServerName: host, NextProtos: []string{"http/1.1"}})
	if err != nil {
		return nil, fmt.Errorf("TLS with %s: %w", address, err)
	}
	return conn, nil
}

func (d *asyncDial) finish(conn sock.Conn, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn, d.err, d.done = conn, err, true; d.abandoned && err == nil {
		conn.Close(false)
	}
}

func (d *asyncDial) take() (conn sock.Conn, done bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.conn, d.done, d.err
}

func (d *asyncDial) abandon() {
	d.cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.abandoned = true; d.done && d.err == nil {
		d.conn.Close(false)
	}
}
