// Package web has what weir's HTTP servers share: the admin server, the metrics server and
// the Toxiproxy API.
//
//   - server.go sets the timeouts and size limits of a server, and dispatches by method.
//   - limiter.go limits the connections of all servers together, and evicts slow clients, as
//     a defense against Slowloris attacks. conn.go tracks the state of each connection for it.
//   - access.go checks a request's origin, Host header and bearer token.
package web

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// connKey is the key of the *conn in a request's context.
type connKey struct{}

// A Server is an HTTP server with limits on its connections and on each request.
type Server struct {
	http    *http.Server
	limiter *Limiter
}

// NewServer returns a server whose connections count against a limiter. The server keeps
// an idle connection for idleTimeout, unless the limiter needs its slot.
func NewServer(handler http.Handler, limiter *Limiter, idleTimeout time.Duration, log *slog.Logger) *Server {
	return &Server{limiter: limiter, http: &http.Server{
		Handler:                      trackRequests(handler),
		ErrorLog:                     slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               16 << 10,
		ReadTimeout:                  5 * time.Second,
		WriteTimeout:                 30 * time.Second,
		IdleTimeout:                  idleTimeout,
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

// trackRequests moves each connection to the handling state once its request has fully
// arrived.
func trackRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		// Turn keep-alive off when slots are scarce. Otherwise a client could send its next
		// request just as its idle connection is evicted.
		if c.limiter.overHalfFull() {
			w.Header().Set("Connection", "close")
		}
		if r.Body == http.NoBody {
			c.enter(handling)
		} else {
			c.advance(starting, readingRequest)
			tracked := *r // Package http inspects the type of the original body, so change a copy.
			tracked.Body = requestBody{r.Body, c}
			r = &tracked
		}
		next.ServeHTTP(w, r)
	})
}

// Serve serves the connections of l until l or the server is closed.
func (s *Server) Serve(l net.Listener) {
	_ = s.http.Serve(&limitedListener{Listener: l, limiter: s.limiter, closed: make(chan struct{})}) // Serve always returns an error.
}

// DisableKeepAlives closes idle connections now, and active connections after their response.
func (s *Server) DisableKeepAlives() { s.http.SetKeepAlivesEnabled(false) }

// Shutdown waits for the requests in progress for up to the timeout, and closes the server.
func (s *Server) Shutdown(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = s.http.Shutdown(ctx)
	_ = s.http.Close() // Close ends the requests that outlasted the timeout.
}

// Methods holds the handlers of one path, by HTTP method. The GET handler serves HEAD too.
type Methods map[string]http.HandlerFunc

// Handler returns a handler that dispatches by method. For any other method, it sets the Allow
// header and calls notAllowed.
func (m Methods) Handler(notAllowed http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		handle := m[r.Method]
		if r.Method == http.MethodHead {
			handle = m[http.MethodGet]
		}
		if handle != nil {
			handle(w, r)
			return
		}
		w.Header().Set("Allow", strings.Join(slices.Sorted(maps.Keys(m)), ", "))
		notAllowed(w, r)
	}
}
