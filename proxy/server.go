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

// Options are the settings that a program chooses, as opposed to those in a configuration.
type Options struct {
	// Log receives a line when a proxy starts, changes or stops, and rate-limited warnings.
	// If Log is nil, nothing is logged.
	//
	// The server never waits for Log. Lines pass through a bounded queue, and another
	// goroutine writes them, at the latest during [Server.Close]. If Log does not keep up,
	// lines are dropped, and [Server.DroppedLogLines] counts them.
	Log *slog.Logger
	// Disable turns fast paths off, to work around a bug in a kernel or a driver.
	Disable listener.FastPaths
	// ResetFailedRequests makes a forward proxy reset the connection when it cannot pass a
	// plain HTTP request on, so that the client sees a network error, as it would without a
	// proxy. Otherwise the proxy answers with status 502.
	ResetFailedRequests bool
}

// A Server runs the proxies and links of a configuration. It is safe for concurrent use.
type Server struct {
	options   Options
	host      *listener.Host
	memory    *queue.Memory
	scheduler *shaper.Scheduler
	log       logqueue.Logger
	// background tracks the goroutines that clean up removed proxies, removed links and old
	// cluster members.
	background sync.WaitGroup
	closeOnce  sync.Once
	closed     chan struct{} // Closing this channel cancels the cleanup of removed links.
	stopping   atomic.Bool   // This is set while mu is held, and may be read without mu.

	// mu serializes changes, and guards the remaining fields. The data path never takes it.
	//
	// The lock order is:
	//
	//  1. Server.mu
	//  2. schedule.mu
	//  3. the locks of packages listener and shaper
	//  4. policy.mu
	mu            sync.Mutex
	config        config.Config // This does not include the overrides.
	overrides     config.Overrides
	overrideTimer *time.Timer // This fires when the next override expires.
	proxies       map[string]*proxy
	links         map[string]*link
	member        *cluster.Member     // This is nil outside a cluster.
	draining      map[*proxy]struct{} // These proxies were removed, and wait for their connections to end.
}

// Start binds the port of every proxy in cfg and begins relaying. If any port cannot be
// bound, none stays bound. If cfg is not valid, the error is of type [config.Errors]. The
// caller must end the server with [Server.Shutdown] or [Server.Close].
func Start(cfg config.Config, options Options) (*Server, error) {
	memory := queue.NewMemory(cfg.MemoryLimit())
	host, err := listener.NewHost(memory, options.Disable)
	if err != nil {
		return nil, err
	}
	s := &Server{
		options: options, host: host, memory: memory, scheduler: shaper.NewScheduler(memory, host.NewAlarm),
		log: logqueue.Wrap(options.Log), closed: make(chan struct{}), draining: make(map[*proxy]struct{}),
	}
	s.overrideTimer = time.AfterFunc(config.Never, s.expireOverrides)
	if err := s.Apply(cfg); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Addr returns the host:port that a proxy is bound to. If the configured port is 0, the
// result has the port that the system chose. The result is empty if no proxy has that name.
func (s *Server) Addr(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.proxies[name]; p != nil {
		return p.listener.Addr().String()
	}
	return ""
}

// Protect prevents the clients of forward proxies from connecting to a TCP address that this
// process listens on, such as an admin port, until release is called. The proxies' own ports
// are always protected.
func (s *Server) Protect(at netip.AddrPort) (release func()) { return s.host.Protect(at) }

// Config returns a copy of the configuration that was last applied, without the overrides.
func (s *Server) Config() config.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config.Clone()
}

// DroppedLogLines returns how many lines were dropped because the log did not keep up.
func (s *Server) DroppedLogLines() int64 { return s.log.Dropped() }

// Stopping reports whether the server is shutting down or closed.
func (s *Server) Stopping() bool { return s.stopping.Load() }

// beginStop makes the server refuse further changes. It returns the configured proxies, and
// the removed proxies that are still draining.
func (s *Server) beginStop() (running, draining []*proxy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping.Store(true)
	s.overrideTimer.Stop()
	for i := range s.config.Proxies {
		running = append(running, s.proxies[s.config.Proxies[i].Name])
	}
	return running, slices.Collect(maps.Keys(s.draining))
}

// Shutdown stops accepting, waits until the open connections have ended or ctx
// is done, and closes the server. It returns ctx's error if any connection
// was still open and had to be reset.
func (s *Server) Shutdown(ctx context.Context) error {
	var drains errgroup.Group
	running, draining := s.beginStop()
	for _, p := range append(running, draining...) {
		drains.Go(func() error { return p.listener.Shutdown(ctx) })
	}
	err := drains.Wait()
	s.Close()
	return err
}

// Close resets the open connections, and frees the server's resources. It does not wait for
// any peer, and may be called more than once. It waits until the queued log lines are written,
// but gives up after five seconds, or when the log has accepted no line for one second.
func (s *Server) Close() {
	defer s.log.Flush()
	s.closeOnce.Do(func() {
		running, draining := s.beginStop()
		for _, p := range draining {
			p.listener.Close()
		}
		close(s.closed)
		s.background.Wait()
		for _, p := range running {
			p.close()
		}
		for _, l := range s.links {
			l.schedule.Load().stop()
		}
		s.host.Close()
		if s.member != nil {
			s.member.Close()
		}
	})
}
