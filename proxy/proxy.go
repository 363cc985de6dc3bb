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
package proxy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
)

// Options are what a program decides, as opposed to its configuration.
type Options struct {
	// Log gets a line for each proxy at the start and the end, and warnings at a
	// bounded pace. Nil discards them.
	Log *slog.Logger
	// Disable turns fast paths off, for a kernel or driver with a fault in one.
	Disable listener.FastPaths
}

// A Server is a running configuration. It is safe for concurrent use.
type Server struct {
	host    *listener.Host
	memory  *queue.Memory
	proxies []*proxy
	byName  map[string]*proxy
	links   map[string]*link
	ended   sync.Once
}

type proxy struct {
	config   config.Proxy
	seed     uint64
	policy   *policy
	listener *listener.Listener
	log      *slog.Logger
}

// Start binds every proxy of cfg and begins relaying, or binds none. If cfg is
// not valid, the error is of type [config.Errors]. The caller must end the
// server with [Server.Shutdown] or [Server.Close].
func Start(cfg config.Config, options Options) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	memory := queue.NewMemory(cmp.Or(cfg.Memory, config.DefaultMemory))
	host, err := listener.NewHost(memory, options.Disable)
	if err != nil {
		return nil, err
	}
	s := &Server{host: host, memory: memory, byName: make(map[string]*proxy), links: make(map[string]*link)}
	if err := s.start(cfg, cmp.Or(cfg.Zone, time.Local), cmp.Or(options.Log, slog.New(slog.DiscardHandler))); err != nil {
		s.closeListeners()
		host.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(cfg config.Config, zone *time.Location, log *slog.Logger) error {
	scheduler := shaper.NewScheduler(s.memory)
	for _, c := range cfg.Links {
		s.links[c.Name] = newLink(c, scheduler, zone, log.With("link", c.Name))
	}
	for _, c := range cfg.Proxies {
		p := &proxy{config: c, log: log.With("proxy", c.Name)}
		if p.seed = uint64(rand.Uint32()); c.Seed != nil { // short enough to type
			p.seed = *c.Seed
		}
		up, down := scheduler.New(shaper.Settings{}), scheduler.New(shaper.Settings{})
		p.policy = newPolicy(&p.config, s.links[c.Link], zone, p.log, func(upLimits, downLimits shaper.Settings) {
			up.Set(upLimits)
			down.Set(downLimits)
			p.listener.Refresh()
		})
		var err error
		p.listener, err = s.host.Listen(listener.Config{
			Address:             c.ListenAddress(),
			Upstreams:           c.Upstreams(),
			Admit:               newAdmitter(c.Admit),
			SendProxyProtocol:   c.SendProxyProtocol,
			AcceptProxyProtocol: c.AcceptProxyProtocol,
			TCP:                 c.Protocol.HasTCP(),
			UDP:                 c.Protocol.HasUDP(),
			Up:                  up,
			Down:                down,
			Policy:              p.policy,
			Seed:                p.seed,
			ConnectTimeout:      c.ConnectTimeout,
			IdleTimeout:         c.IdleTimeout,
			MaxConnections:      c.MaxConnections,
			UDPReplies:          c.UDPReplies,
			Log:                 p.log,
		})
		if err != nil {
			return fmt.Errorf("proxy %q: %w", c.Name, err)
		}
		s.proxies = append(s.proxies, p)
		s.byName[c.Name] = p
	}
	for _, p := range s.proxies {
		p.policy.schedule.review()
		if err := p.listener.Start(); err != nil {
			return fmt.Errorf("proxy %q: %w", p.config.Name, err)
		}
		p.logStart()
	}
	return nil
}

// Addr returns the host:port that a proxy is bound to, with the real port if 0
// was asked for. It is empty if there is no proxy of that name.
func (s *Server) Addr(name string) string {
	p := s.byName[name]
	if p == nil {
		return ""
	}
	return p.listener.Addr().String()
}

// Shutdown stops accepting, waits until the open connections have ended or ctx
// is done, and closes the server. It returns ctx's error if it cut any off.
func (s *Server) Shutdown(ctx context.Context) error {
	var drains errgroup.Group
	for _, p := range s.proxies {
		drains.Go(func() error { return p.listener.Shutdown(ctx) })
	}
	err := drains.Wait()
	s.Close()
	return err
}

// Close resets the open connections, and frees all that the server holds. It
// waits for no peer, and may be called more than once.
func (s *Server) Close() {
	s.ended.Do(func() {
		s.closeListeners()
		s.host.Close()
		for _, p := range s.proxies {
			p.logEnd()
		}
	})
}

func (s *Server) closeListeners() {
	for _, p := range s.proxies {
		p.policy.schedule.stop()
		p.listener.Close()
	}
	for _, l := range s.links {
		l.schedule.stop()
	}
}
