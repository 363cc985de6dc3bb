package forward

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
)

// A Link is what a client is to be relayed to.
type Link struct {
	Upstream *net.TCPConn
	// Early was read from the client with its handshake, and belongs to the upstream.
	Early []byte
	// Plain is nil unless the upstream is the proxy's own HTTP server.
	Plain *Session
}

// A Session is the plain requests of one client connection. A nil one has none.
type Session struct {
	over context.Context //nolint:containedctx // the life of the relay, not of a call
	end  context.CancelFunc
	cut  atomic.Bool
}

// Cut reports whether an answer broke off. The server then closes its
// connection, after all that it had, and that must not look like a clean end.
func (s *Session) Cut() bool { return s != nil && s.cut.Load() }

// End gives up any request under way. The relay calls it when it closes.
func (s *Session) End() {
	if s != nil {
		s.end()
	}
}

// A sessionConn is the server's end of a private connection.
type sessionConn struct {
	*net.TCPConn
	session *Session
}

type sessionKey struct{}

func withSession(ctx context.Context, c net.Conn) context.Context {
	conn, _ := c.(sessionConn)
	return context.WithValue(ctx, sessionKey{}, conn.session)
}

func sessionOf(r *http.Request) *Session {
	s, _ := r.Context().Value(sessionKey{}).(*Session)
	return s
}

// watchBody has a failure to read an answer mark its session as cut.
func watchBody(response *http.Response) error {
	body := watchedBody{response.Body, sessionOf(response.Request)}
	if upgraded, ok := response.Body.(halfCloser); ok {
		response.Body = watchedStream{body, upgraded}
	} else {
		response.Body = body
	}
	return nil
}

type watchedBody struct {
	io.ReadCloser
	session *Session
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.session.cut.Store(true)
	}
	return n, err
}

// A halfCloser is the writing side of the body of a 101 Switching Protocols.
type halfCloser interface {
	io.Writer
	CloseWrite() error
}

type watchedStream struct {
	watchedBody
	halfCloser
}
