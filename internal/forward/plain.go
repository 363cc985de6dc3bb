package forward

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"
)

// A plainServer passes on requests for http:// URLs. One connection may carry
// requests for many hosts, so they cannot simply be relayed. Instead the relay's
// upstream is this server, over a private connection, and all of HTTP stays with
// net/http.
type plainServer struct {
	server    http.Server
	transport http.Transport
	conns     chan net.Conn
	closed    chan struct{}
	serving   sync.WaitGroup
}

func newPlainServer(dial Dial, failed func(error)) *plainServer {
	s := &plainServer{conns: make(chan net.Conn), closed: make(chan struct{})}
	s.transport = http.Transport{
		DialContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		DisableCompression:  true, // or more bytes would be shaped than the server sent
		MaxIdleConns:        16,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     30 * time.Second,
	}
	quiet := log.New(io.Discard, "", 0) // a client that leaves is no news
	proxy := &httputil.ReverseProxy{
		Rewrite:        keepAsSent,
		Transport:      &s.transport,
		ModifyResponse: watchBody,
		FlushInterval:  -1,
		ErrorLog:       quiet,
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				failed(err)
			}
			http.Error(w, "weir: "+err.Error(), statusOf(err))
		},
	}
	s.server = http.Server{ErrorLog: quiet, ConnContext: withSession, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Scheme != "http" || r.URL.Host == "" {
			w.Header().Set("Connection", "close")
			http.Error(w, "weir: this is a forward proxy: ask for an http:// URL, or send CONNECT on a new connection", http.StatusBadRequest)
			return
		}
		w.Header()["Content-Type"] = nil // or one is guessed where the server gave none
		// The server would stop reading a body at the first byte of the answer.
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 has it
		// It would also take a half-close for the end of the request.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		defer context.AfterFunc(sessionOf(r).over, cancel)()
		proxy.ServeHTTP(w, r.WithContext(ctx))
	})}
	s.serving.Go(func() { _ = s.server.Serve(s) }) // until close
	return s
}

// keepAsSent undoes what a reverse proxy does to protect its backends.
func keepAsSent(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// connect returns a connection to the server. Its port is open only for that
// moment, since whoever else reached it would have a proxy without limits.
func (s *plainServer) connect(ctx context.Context) (Link, error) {
	port, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return Link{}, err
	}
	defer port.Close()
	address, _ := port.Addr().(*net.TCPAddr)
	near, err := net.DialTCP("tcp4", nil, address)
	if err != nil {
		return Link{}, err
	}
	far, err := port.AcceptTCP()
	if err != nil {
		return Link{}, errors.Join(err, near.Close())
	}
	if far.RemoteAddr().String() == near.LocalAddr().String() {
		session := new(Session)
		session.over, session.end = context.WithCancel(context.Background())
		select {
		case s.conns <- sessionConn{far, session}:
			return Link{Upstream: near, Plain: session}, nil
		case <-ctx.Done():
		}
	}
	return Link{}, errors.Join(errors.New("no private connection could be made"), near.Close(), far.Close())
}

func (s *plainServer) close() {
	_ = s.server.Close()
	s.serving.Wait()
	s.transport.CloseIdleConnections()
}

// Accept, Close and Addr make the server its own [net.Listener].
func (s *plainServer) Accept() (net.Conn, error) {
	select {
	case c := <-s.conns:
		return c, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *plainServer) Close() error {
	close(s.closed) // net/http calls it once
	return nil
}

func (s *plainServer) Addr() net.Addr { return &net.TCPAddr{} }
