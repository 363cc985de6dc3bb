package upstream

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/weir/weir/internal/sock"
)

// These follow Happy Eyeballs (RFC 8305), for a name with several addresses.
const (
	attemptDelay = 250 * time.Millisecond // before the next address is tried in parallel
	maxAttempts  = 2                      // in parallel, since each takes a descriptor
	// minAttemptTime is the shortest timeout for one address.
	minAttemptTime = 2 * time.Second
)

// A Dialer makes every TCP connection of a listener: to an upstream by address or by name,
// and to the destination of a forward proxy.
type Dialer struct {
	Network sock.Network
	// Timeout bounds the lookup and the handshakes for one host:port.
	Timeout time.Duration
	Sizing  sock.Sizing
	// Check may forbid a destination. It is called before connecting, with a zero source
	// address, and again afterwards with the source address that the system chose.
	Check func(from netip.Addr, to netip.AddrPort) error
}

// Dial connects to host:port.
func (d Dialer) Dial(ctx context.Context, address string) (sock.Conn, error) {
	ctx, cancel := withTimeout(ctx, d.Timeout)
	defer cancel()
	addrs, err := resolve(ctx, "tcp", address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	return d.race(ctx, alternateFamilies(addrs))
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, os.ErrDeadlineExceeded)
}

// An attempt is a TCP handshake with one address, or the error with which Check forbade it.
type attempt struct {
	handshake sock.Handshake // nil if it was forbidden
	err       error
}

// begin starts a handshake without blocking. The caller must pass the result to finish.
func (d Dialer) begin(to netip.AddrPort) attempt {
	if err := d.Check(netip.Addr{}, to); err != nil {
		return attempt{err: err}
	}
	return attempt{handshake: d.Network.DialTCP(to, d.Sizing)}
}

func (a attempt) connected() bool { return a.handshake != nil && a.handshake.Connected() }

func (d Dialer) finish(ctx context.Context, a attempt, timeout time.Duration) (sock.Conn, error) {
	if a.err != nil {
		return nil, a.err
	}
	if !a.connected() {
		var cancel context.CancelFunc
		ctx, cancel = withTimeout(ctx, timeout)
		defer cancel()
	}
	conn, err := a.handshake.Wait(ctx)
	if err != nil {
		return nil, err
	}
	if err := d.Check(conn.Local().Addr(), conn.Remote()); err != nil {
		conn.Close(false)
		return nil, err
	}
	return conn, nil
}

type result struct {
	conn sock.Conn
	err  error
}

// race returns the first connection that is made, or else the first error.
func (d Dialer) race(ctx context.Context, addrs []netip.AddrPort) (_ sock.Conn, firstErr error) {
	ctx, cancel := context.WithCancel(ctx)
	results, running := make(chan result, maxAttempts), 0
	defer func() {
		cancel()
		for range running {
			if loser := <-results; loser.err == nil {
				loser.conn.Close(false)
			}
		}
	}()

	timeout := max(minAttemptTime, d.Timeout*maxAttempts/time.Duration(max(maxAttempts, len(addrs))))
	for len(addrs) > 0 || running > 0 {
		var next <-chan time.Time
		if len(addrs) > 0 && running < maxAttempts {
			a := d.begin(addrs[0])
			if addrs = addrs[1:]; running == 0 && (len(addrs) == 0 || a.connected()) {
				conn, err := d.finish(ctx, a, timeout) // Nothing runs in parallel, so no goroutine is needed.
				if err == nil {
					return conn, nil
				}
				firstErr = cmp.Or(firstErr, err)
				continue
			}
			running, next = running+1, time.After(attemptDelay)
			go func() {
				conn, err := d.finish(ctx, a, timeout)
				results <- result{conn, err}
			}()
		}
		select {
		case r := <-results:
			if running--; r.err == nil {
				return r.conn, nil
			}
			firstErr = cmp.Or(firstErr, r.err)
		case <-next:
		}
	}
	return nil, firstErr
}
