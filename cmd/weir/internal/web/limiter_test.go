package web

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// These tests run on simulated time, over connections that have no buffers.

// A pipeListener returns connections in the order in which they were dialed.
type pipeListener struct {
	backlog chan net.Conn
	closed  chan struct{}
}

func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func (l pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.backlog:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// send opens a connection and writes to it in the background.
func (l pipeListener) send(t *testing.T, text string) net.Conn {
	client, server := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	l.backlog <- server
	if text != "" {
		go func() { _, _ = io.WriteString(client, text) }()
	}
	return client
}

// serve starts a server that reads each request's body, sleeps for the work time, and responds
// with "done".
func serve(t *testing.T, limiter *Limiter, work time.Duration) pipeListener {
	l := pipeListener{make(chan net.Conn, 4096), make(chan struct{})}
	server := NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			_, _ = io.Copy(io.Discard, r.Body)
		}
		time.Sleep(work)
		_, _ = io.WriteString(w, "done")
	}), limiter, time.Minute, slog.New(slog.DiscardHandler))
	go server.Serve(l)
	t.Cleanup(func() { server.Shutdown(time.Minute) })
	return l
}

const (
	get  = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
	post = "POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}"
)

func wantResponse(t *testing.T, c net.Conn) {
	t.Helper()
	if answer, err := io.ReadAll(c); err != nil || !strings.HasSuffix(string(answer), "done") {
		t.Errorf("the answer is %q: %v", answer, err)
	}
}

func TestClientsThatKeepTheServerWaitingLockNobodyOut(t *testing.T) {
	keepAlive := strings.Replace(get, "Connection: close\r\n", "", 1)
	for name, c := range map[string]struct {
		count  int
		sends  string
		reads  bool
		within time.Duration
	}{
		"silent":                  {4000, "", false, 2 * time.Second},
		"unfinished headers":      {1000, "GET / HTTP/1.1\r\nHo", false, time.Second},
		"an unfinished body":      {1000, strings.TrimSuffix(post, "}"), true, time.Second},
		"a body that is not read": {1000, "GET / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n", true, time.Second},
		"idle after an answer":    {1000, keepAlive, true, time.Second},
		"an unread answer":        {100, keepAlive + keepAlive, false, 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limiter := newLimiter(maxConnections)
				l, start := serve(t, limiter, 0), time.Now()
				for range c.count {
					if client := l.send(t, c.sends); c.reads {
						go func() { _, _ = io.Copy(io.Discard, client) }()
					}
				}
				wantResponse(t, l.send(t, get))
				if waited := time.Since(start); waited > c.within {
					t.Errorf("the answer took %v", waited)
				}
			})
		})
	}
}

func TestAFloodedServerDoesNotStarveAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newLimiter(4)
		flooded, other := serve(t, limiter, 0), serve(t, limiter, 0)
		oldest := flooded.send(t, "")
		for range 1000 {
			flooded.send(t, "")
		}
		synctest.Wait()
		start := time.Now()
		wantResponse(t, other.send(t, get))
		if waited := time.Since(start); waited != requestTimeout {
			t.Errorf("the answer took %v", waited)
		}
		if _, err := oldest.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the oldest connection was not closed: %v", err)
		}
	})
}

func TestRequestsBeingHandledAreNeverEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := serve(t, newLimiter(4), 2*time.Second)
		var clients sync.WaitGroup
		for i := range 40 {
			client := l.send(t, []string{get, post}[i%2])
			clients.Go(func() { wantResponse(t, client) })
		}
		clients.Wait()
	})
}

func TestSilentConnectionsDoNotCutOffASlowReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := serve(t, newLimiter(4), 0)
		reader := l.send(t, get)
		for range 2000 {
			l.send(t, "")
		}
		time.Sleep(3 * responseTimeout)
		wantResponse(t, reader)
	})
}
