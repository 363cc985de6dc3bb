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
	// ErrClientLeft means that the client closed or reset before it had a connection to a server,
	// as a port probe or a browser's spare connection does.
	ErrClientLeft = errors.New("the client has left")
	// ErrBadRequest is wrapped by the error for a request that is malformed or not supported.
	ErrBadRequest = errors.New("a forward proxy cannot serve this")
	// ErrForbidden is what a [Dial] wraps if the client may not reach a destination.
	ErrForbidden = errors.New("forbidden")
)

func badRequest(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadRequest, fmt.Sprintf(format, args...))
}

// A Dial connects to host:port.
type Dial func(ctx context.Context, address string) (sock.Conn, error)

// Handshake reads a SOCKS5 or CONNECT request, dials its destination, and replies. early holds up
// to 4 KiB that were already read from the client. Handshake returns the new connection, and the
// bytes that the client has sent after its request.
//
// A client of plain HTTP has no handshake. For it, upstream is nil, and the caller needs a [Router].
//
// On an error, the client has been sent its protocol's error reply, if there is one.
func Handshake(ctx context.Context, client *net.TCPConn, early []byte, dial Dial) (upstream sock.Conn, rest []byte, err error) {
	_ = client.SetReadDeadline(time.Now().Add(RequestTimeout)) // If client is closed, the read reports that.
	defer context.AfterFunc(ctx, func() { _ = client.SetReadDeadline(time.Now()) })()
	in := bufio.NewReader(io.MultiReader(bytes.NewReader(early), io.LimitReader(client, maxHead)))

	out := bufio.NewWriterSize(client, 1) // With this size it writes through, and keeps the first error.
	first, err := in.Peek(1)
	switch {
	case err != nil:
		return nil, nil, ErrClientLeft
	case first[0] == socksVersion:
		upstream, err = socks(ctx, in, out, dial)
	case first[0] < 'A' || first[0] > 'Z':
		err = badRequest("the client speaks neither HTTP nor SOCKS5: give it this proxy as http:// or socks5h://")
	case startsWith(in, http.MethodConnect+" "):
		upstream, err = tunnel(ctx, in, out, dial)
	}
	// The kernel reports a reset only once. If a write here took it, the relay would see a clean end.
	if out.Flush() != nil && err == nil {
		upstream.Close(false)
		return nil, nil, ErrClientLeft
	}
	_ = client.SetReadDeadline(time.Time{})
	rest, _ = in.Peek(in.Buffered()) // Peeking at buffered bytes cannot fail.
	return upstream, rest, err
}

func startsWith(in *bufio.Reader, text string) bool {
	start, _ := in.Peek(len(text)) // If fewer bytes came, the comparison fails.
	return string(start) == text
}

// tunnel serves HTTP's CONNECT.
func tunnel(ctx context.Context, in *bufio.Reader, client io.Writer, dial Dial) (upstream sock.Conn, err error) {
	address, err := readConnect(in)
	if err == nil {
		upstream, err = dial(ctx, address)
	}
	// Handshake checks for a failed write.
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
	items := strings.Fields(string(line))
	if err != nil || len(items) != 3 || !strings.HasPrefix(items[2], "HTTP/1.") {
		return "", badRequest("a CONNECT request must begin like CONNECT example.com:443 HTTP/1.1")
	}
	if _, _, err := net.SplitHostPort(items[1]); err != nil {
		return "", badRequest("the target of CONNECT must be host:port, not %q", items[1])
	}
	for midLine := false; ; midLine = err != nil {
		if line, err = in.ReadSlice('\n'); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", badRequest("a CONNECT request broke off, or is too long or too slow")
		} else if !midLine && isBlank(line) {
			return items[1], nil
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
