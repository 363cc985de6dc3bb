// Package forward finds out where the client of a forward proxy wants to go. It
// speaks HTTP and SOCKS5 on one port, and leaves the relaying to its caller.
package forward

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// The bounds on a client's opening words.
	handshakeTime = 30 * time.Second
	maxHandshake  = 64 << 10

	maxReached = 20
)

// ErrSilent is the end of a client that left without a word, as a port probe or
// a browser's spare connection does.
var ErrSilent = errors.New("the client asked for nothing")

// A Dial connects to host:port.
type Dial func(ctx context.Context, address string) (*net.TCPConn, error)

// A Proxy serves handshakes. It is safe for concurrent use.
type Proxy struct {
	connect Dial
	plain   *plainServer

	mu      sync.Mutex
	reached []string
}

// New returns a proxy that tells failed of plain requests that it cannot pass
// on. The caller must close it.
func New(dial Dial, failed func(error)) *Proxy {
	p := &Proxy{connect: dial}
	p.plain = newPlainServer(p.dial, failed)
	return p
}

func (p *Proxy) dial(ctx context.Context, address string) (*net.TCPConn, error) {
	conn, err := p.connect(ctx, address)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && len(p.reached) < maxReached && !slices.Contains(p.reached, address) {
		p.reached = append(p.reached, address)
	}
	return conn, err
}

// Reached returns the first 20 destinations that it has connected to.
func (p *Proxy) Reached() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.reached)
}

// Close ends the plain requests under way.
func (p *Proxy) Close() { p.plain.close() }

// Connect answers a client's handshake, of which up to 4 KiB were read early.
// After an error the client has been told what its protocol allows.
func (p *Proxy) Connect(ctx context.Context, client *net.TCPConn, early []byte) (link Link, err error) {
	_ = client.SetReadDeadline(time.Now().Add(handshakeTime)) // closed: the read says so
	defer context.AfterFunc(ctx, func() { _ = client.SetReadDeadline(time.Now()) })()
	in := bufio.NewReader(io.MultiReader(bytes.NewReader(early), io.LimitReader(client, maxHandshake)))

	const connect = http.MethodConnect + " "
	out := bufio.NewWriterSize(client, 1) // which writes through, and remembers its first error
	first, err := in.Peek(1)
	switch {
	case err != nil:
		return link, ErrSilent
	case first[0] == socksVersion:
		link.Upstream, err = p.socks(ctx, in, out)
	case first[0] < 'A' || first[0] > 'Z':
		err = errors.New("a client speaks neither HTTP nor SOCKS5: give it this proxy as http:// or socks5h://")
	case startsWith(in, connect):
		link.Upstream, err = p.tunnel(ctx, in, out)
	default:
		link, err = p.plain.connect(ctx)
	}
	// The write that meets a reset uses it up, and the relay would see a clean end.
	if out.Flush() != nil && err == nil {
		_ = link.Upstream.SetLinger(0) // it is open
		_ = link.Upstream.Close()
		return Link{}, ErrSilent
	}
	_ = client.SetReadDeadline(time.Time{})
	link.Early, _ = in.Peek(in.Buffered()) // they are there
	return link, err
}

func startsWith(in *bufio.Reader, text string) bool {
	start, _ := in.Peek(len(text)) // a short one differs
	return string(start) == text
}

// tunnel serves HTTP's CONNECT.
func (p *Proxy) tunnel(ctx context.Context, in *bufio.Reader, client io.Writer) (*net.TCPConn, error) {
	refuse := func(status int, err error) (*net.TCPConn, error) {
		fmt.Fprintf(client, "HTTP/1.1 %d %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", status, http.StatusText(status))
		return nil, err
	}
	request, err := http.ReadRequest(in)
	if err == nil {
		_, _, err = net.SplitHostPort(request.URL.Host)
	}
	if err != nil {
		return refuse(http.StatusBadRequest, fmt.Errorf("a bad CONNECT request: %w", err))
	}
	upstream, err := p.dial(ctx, request.URL.Host)
	if err != nil {
		return refuse(statusOf(err), err)
	}
	fmt.Fprint(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	return upstream, nil
}

func statusOf(err error) int {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}
