// Package forward is the protocol side of a forward proxy. It answers the handshakes of
// SOCKS5 and of HTTP's CONNECT, and routes plain HTTP requests, all on one port. Its caller
// does the dialing and the relaying.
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
	"strings"
	"time"

	"github.com/weir/weir/internal/sock"
)

const (
	// RequestTimeout is how long a client may take over a handshake, or pause within the
	// head of a request.
	RequestTimeout = 30 * time.Second
	// maxHead bounds a handshake, and the head of a request.
	maxHead = 64 << 10
)

var (
	// ErrSilent is the end of a client that left without a word, as a port probe or
	// a browser's spare connection does.
	ErrSilent = errors.New("the client asked for nothing")
	// ErrBadRequest is wrapped by the error for what a client may not ask of this proxy.
	ErrBadRequest = errors.New("a forward proxy cannot serve this")
	// ErrForbidden is what a [Dial] wraps if the client may not reach a destination.
	ErrForbidden = errors.New("forbidden")
)

func badRequest(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadRequest, fmt.Sprintf(format, args...))
}

// A Dial connects to host:port.
type Dial func(ctx context.Context, address string) (sock.Conn, error)

// Handshake answers a client's opening, of which up to 4 KiB were read early. It returns the
// connection that the client asked for, and what it has sent beyond its handshake. A client
// of plain HTTP has no handshake: its upstream is nil, and it needs a [Router].
//
// After an error the client has been told what its protocol allows.
func Handshake(ctx context.Context, client *net.TCPConn, early []byte, dial Dial) (upstream sock.Conn, rest []byte, err error) {
	_ = client.SetReadDeadline(time.Now().Add(RequestTimeout)) // closed: the read says so
	defer context.AfterFunc(ctx, func() { _ = client.SetReadDeadline(time.Now()) })()
	in := bufio.NewReader(io.MultiReader(bytes.NewReader(early), io.LimitReader(client, maxHead)))

	out := bufio.NewWriterSize(client, 1) // which writes through, and remembers its first error
	first, err := in.Peek(1)
	switch {
	case err != nil:
		return nil, nil, ErrSilent
	case first[0] == socksVersion:
		upstream, err = socks(ctx, in, out, dial)
	case first[0] < 'A' || first[0] > 'Z':
		err = badRequest("the client speaks neither HTTP nor SOCKS5: give it this proxy as http:// or socks5h://")
	case startsWith(in, http.MethodConnect+" "):
		upstream, err = tunnel(ctx, in, out, dial)
	}
	// The write that meets a reset uses it up, and the relay would see a clean end.
	if out.Flush() != nil && err == nil {
		upstream.Close(false)
		return nil, nil, ErrSilent
	}
	_ = client.SetReadDeadline(time.Time{})
	rest, _ = in.Peek(in.Buffered()) // they are there
	return upstream, rest, err
}

func startsWith(in *bufio.Reader, text string) bool {
	start, _ := in.Peek(len(text)) // a short one differs
	return string(start) == text
}

// tunnel serves HTTP's CONNECT.
func tunnel(ctx context.Context, in *bufio.Reader, client io.Writer, dial Dial) (upstream sock.Conn, err error) {
	address, err := readConnect(in)
	if err == nil {
		upstream, err = dial(ctx, address)
	}
	// The caller looks out for a write that fails.
	if err != nil {
		_, _ = client.Write(errorResponse(err))
		return nil, err
	}
	fmt.Fprint(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	return upstream, nil
}

// readConnect returns the target of a CONNECT request, and skips its header fields
// without keeping them.
func readConnect(in *bufio.Reader) (address string, err error) {
	line, err := in.ReadSlice('\n')
	words := strings.Fields(string(line))
	if err != nil || len(words) != 3 || !strings.HasPrefix(words[2], "HTTP/1.") {
		return "", badRequest("a CONNECT request must begin like CONNECT example.com:443 HTTP/1.1")
	}
	if _, _, err := net.SplitHostPort(words[1]); err != nil {
		return "", badRequest("the target of CONNECT must be host:port, not %q", words[1])
	}
	for midLine := false; ; midLine = err != nil {
		if line, err = in.ReadSlice('\n'); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", badRequest("a CONNECT request broke off, or is too long or too slow")
		} else if !midLine && isBlank(line) {
			return words[1], nil
		}
	}
}

func isBlank(line []byte) bool { return string(line) == "\r\n" || string(line) == "\n" }

// errorResponse returns the proxy's own answer to a request that it could not pass on.
func errorResponse(err error) []byte {
	status := http.StatusBadGateway
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		status = http.StatusGatewayTimeout
	} else if errors.Is(err, errLongHead) {
		status = http.StatusRequestHeaderFieldsTooLarge
	} else if errors.Is(err, ErrBadRequest) {
		status = http.StatusBadRequest
	}
	body := "weir: " + err.Error() + "\n"
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n"+
		"Content-Length: %d\r\nConnection: close\r\n\r\n%s", status, http.StatusText(status), len(body), body)
}
