package forward

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/weir/weir/internal/sock"
)

// An asyncDial is a connection that is being dialed on another goroutine.
type asyncDial struct {
	cancel context.CancelFunc
	result chan dialResult // gets one value
}

type dialResult struct {
	conn sock.Conn
	err  error
}

// dial starts to connect to a server, and wakes the relay when the result is there.
func (r *Router) dial(to origin) *asyncDial {
	ctx, cancel := context.WithCancel(context.Background())
	d := &asyncDial{cancel, make(chan dialResult, 1)}
	r.options.Background(func() {
		defer cancel()
		conn, err := r.options.Dial(ctx, to.address)
		if err == nil && to.secure {
			conn, err = secure(ctx, conn, to.address)
		}
		d.result <- dialResult{conn, err}
		r.waker.Wake()
	})
	return d
}

// abandon cancels the dial, and closes the connection if it was made anyway. It blocks until the dial has ended.
func (d *asyncDial) abandon() {
	d.cancel()
	if result := <-d.result; result.err == nil {
		result.conn.Close(false)
	}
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
