// Package proxy runs shaped TCP and UDP proxies inside a Go program.
//
//	server, err := proxy.Start(config.Config{Proxies: []config.Proxy{{
//		Name:     "db",
//		Listen:   "127.0.0.1:0",
//		Upstream: "127.0.0.1:5432",
//		Down:     config.Shaping{Rate: 1 * shaper.Mbit, Delay: 50 * time.Millisecond},
//	}}}, proxy.Options{})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer server.Close()
//	conn, err := net.Dial("tcp", server.Addr("db"))
//
// [Server.Set] and [Server.Apply] change it while traffic flows.
package proxy

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/logqueue"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy/internal/cluster"
	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
)

// Options are what a program decides, as opposed to its configuration.
type Options struct {
	// Log gets a line for each proxy at the start and the end, one for each change,
	// and warnings at a bounded pace. Nil discards them.
	//
	// The server never waits for Log. Lines pass through a bounded queue, and are
	// written on another goroutine, at the latest by [Server.Close]. If Log does not
	// keep up, lines are dropped, and [Server.DroppedLogLines] counts them.
	Log *slog.Logger
	// Disable turns fast paths off, for a kernel or driver with a fault in one.
	Disable listener.FastPaths
	// ResetFailedRequests has a forward proxy reset the connection of a plain HTTP request
	// that it cannot pass on, as a client would see without a proxy. Otherwise it answers 502.
	ResetFailedRequests bool
}

// A Server is a running configuration. It is safe for concurrent use.
type Server struct {
	options   Options
	host      *listener.Host
	memory    *queue.Memory
	scheduler *shaper.Scheduler
	log       *slog.Logger // writes to logQueue
	logQueue  logqueue.Logger
	drains    sync.WaitGroup
	ended     sync.Once
	stopping  atomic.Bool // set under mu

	// mu makes changes take turns. No data path takes it.
	mu        sync.Mutex
	config    config.Config // without the overrides
	overrides config.Overrides
	expiry    *time.Timer // of the overrides
	proxies   map[string]*proxy
	links     map[string]*link
	member    *cluster.Member // or nil
	draining  map[*proxy]struct{}
}

// Start binds every proxy of cfg and begins relaying, or binds none. If cfg is
// not valid, the error is of type [config.Errors]. The caller must end the
// server with [Server.Shutdown] or [Server.Close].
func Start(cfg config.Config, options Options) (*Server, error) {
	memory := queue.NewMemory(cfg.MemoryLimit())
	host, err := listener.NewHost(memory, options.Disable)
	if err != nil {
		return nil, err
	}
	log := logqueue.Wrap(options.Log)
	s := &Server{
		options: options, host: host, memory: memory, scheduler: shaper.NewScheduler(memory, host.NewAlarm),
		log: log.Logger, logQueue: log, draining: make(map[*proxy]struct{}),
	}
	if err := s.Apply(cfg); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Addr returns the host:port that a proxy is bound to, with the real port if 0
// was asked for. It is empty if there is no proxy of that name.
func (s *Server) Addr(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.proxies[name]; p != nil {
		return p.listener.Addr().String()
	}
	return ""
}

// Protect keeps the clients of forward proxies away from a TCP address that this process
// listens on, such as an admin port, until release is called. The proxies' own ports are
// always protected.
func (s *Server) Protect(at netip.AddrPort) (release func()) { return s.host.Protect(at) }

// Config returns what was last applied, without overrides.
func (s *Server) Config() config.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config.Clone()
}

// DroppedLogLines returns how many lines were dropped because the log did not keep up.
func (s *Server) DroppedLogLines() int64 { return s.logQueue.Dropped() }

// Stopping reports whether the server is shutting down, or closed.
func (s *Server) Stopping() bool { return s.stopping.Load() }

// stop refuses further changes, and returns the proxies, and those that drain.
func (s *Server) stop() (running, draining []*proxy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping.Store(true)
	if s.expiry != nil {
		s.expiry.Stop()
	}
	for i := range s.config.Proxies {
		running = append(running, s.proxies[s.config.Proxies[i].Name])
	}
	return running, slices.Collect(maps.Keys(s.draining))
}

// Shutdown stops accepting, waits until the open connections have ended or ctx
// is done, and closes the server. It returns ctx's error if it cut any off.
func (s *Server) Shutdown(ctx context.Context) error {
	var drains errgroup.Group
	running, draining := s.stop()
	for _, p := range append(running, draining...) {
		drains.Go(func() error { return p.listener.Shutdown(ctx) })
	}
	err := drains.Wait()
	s.Close()
	return err
}

// Close resets the open connections, and frees all that the server holds. It
// waits for no peer, and may be called more than once. It waits for the queued log
// lines, but gives up if the log takes none for a second, or after five seconds.
func (s *Server) Close() {
	defer s.logQueue.Flush()
	s.ended.Do(func() {
		running, draining := s.stop()
		for _, p := range draining {
			p.listener.Close()
		}
		s.drains.Wait()
		for _, p := range running {
			p.close()
		}
		for _, l := range s.links {
			l.stop()
		}
		s.host.Close()
		if s.member != nil {
			s.member.Close()
		}
	})
}
