// Package web makes HTTP servers that are not meant for web pages, and keeps those away.
// It also bounds what the servers' clients can hold.
package web

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// These are the keys of the values in a request's context.
type (
	loopbackKey struct{}
	connKey     struct{}
)

// A Server is an HTTP server with bounds on its connections and on each request.
type Server struct {
	http    *http.Server
	limiter *Limiter
}

// NewServer returns a server whose connections count against a limiter. It keeps an idle
// connection for the given time, unless its slot is needed.
func NewServer(handler http.Handler, limiter *Limiter, idle time.Duration, log *slog.Logger) *Server {
	return &Server{limiter: limiter, http: &http.Server{
		Handler:                      trackRequests(handler),
		ErrorLog:                     slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               16 << 10,
		ReadTimeout:                  5 * time.Second,
		WriteTimeout:                 30 * time.Second,
		IdleTimeout:                  idle,
		BaseContext: func(l net.Listener) context.Context {
			at, isTCP := l.Addr().(*net.TCPAddr)
			return context.WithValue(context.Background(), loopbackKey{}, isTCP && at.IP.IsLoopback())
		},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c)
		},
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				c.(*conn).enter(starting)
			}
		},
	}}
}

// trackRequests tells each connection when its request is complete.
func trackRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		// A client that is told to close cannot send a request just as it is evicted.
		if c.limiter.crowded() {
			w.Header().Set("Connection", "close")
		}
		if r.Body == http.NoBody {
			c.enter(handling)
		} else {
			c.advance(starting, readingRequest)
			tracked := *r // package http goes by the type of the original's body
			tracked.Body = requestBody{r.Body, c}
			r = &tracked
		}
		next.ServeHTTP(w, r)
	})
}

// Serve answers the connections of a listener until that or the server is closed.
func (s *Server) Serve(l net.Listener) {
	_ = s.http.Serve(&limitedListener{Listener: l, limiter: s.limiter, closed: make(chan struct{})}) // it never returns nil
}

// DisableKeepAlives closes the idle connections, and each other one after its answer.
func (s *Server) DisableKeepAlives() { s.http.SetKeepAlivesEnabled(false) }

// Shutdown waits for the requests in progress for up to the timeout, and closes the server.
func (s *Server) Shutdown(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, _ = s.http.Shutdown(ctx), s.http.Close() // the second ends what the first did not
}
