// Package admin lets people see and change a running weir: reloads, the API, the
// metrics and the dashboard. It holds no shaping state.
package admin

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/logqueue"
	"github.com/weir/weir/proxy"
)

// Options are what the command decides.
type Options struct {
	proxy.Options
	// Load reads the configuration anew. If it is nil, there is nothing to reload.
	Load func() (config.Config, error)
	// Listen, if set, wins over the configuration's.
	Listen string
	// Token is from the environment. A configuration's own wins over it.
	Token   config.Secret
	Version string
}

// A Service is a running configuration, with its admin servers if it has any.
type Service struct {
	*proxy.Server
	options Options
	started time.Time
	log     logqueue.Logger // shared with the proxies
	limiter *web.Limiter

	token   atomic.Pointer[config.Secret]
	reloads atomic.Pointer[Reloads]

	mu           sync.Mutex // makes reloads take turns
	api, metrics endpoint
	closed       bool
}

// Start runs cfg, or binds nothing. The caller must close the service.
func Start(cfg config.Config, options Options) (*Service, error) {
	log := logqueue.Wrap(options.Log)
	options.Log = log.Logger
	s := &Service{options: options, started: time.Now(), log: log, limiter: web.NewLimiter()}
	s.reloads.Store(&Reloads{Possible: options.Load != nil, OK: true, Time: s.started})
	metrics := s.metricsHandler()
	s.api = endpoint{key: "admin.listen", handler: s.guard(s.routes(metrics)), limiter: s.limiter, log: options.Log, listen: s.Listen}
	s.metrics = endpoint{key: "admin.metrics_listen", handler: fromNoWebPage(s.monitoring(http.NewServeMux(), metrics)), limiter: s.limiter, log: options.Log, listen: s.Listen}

	// The server starts empty, so that the admin ports are protected before any proxy accepts.
	var err error
	if s.Server, err = proxy.Start(config.Config{}, options.Options); err != nil {
		return nil, err
	}
	s.mu.Lock() // a reload may be asked for as soon as the API is served
	defer s.mu.Unlock()
	if err := s.apply(cfg); err != nil {
		s.Server.Close()
		return nil, err
	}
	return s, nil
}

// apply binds the admin servers of cfg, puts the rest in force, and only
// then swaps them.
func (s *Service) apply(cfg config.Config) error {
	address := cmp.Or(s.options.Listen, cfg.Admin.Listen)
	token := cmp.Or(cfg.Admin.Token, s.options.Token)
	if address != "" && token == "" && !isPrivate(address) {
		return config.Errors{{Key: s.api.key, Problem: fmt.Sprintf(
			"%q lets other hosts in, so it needs a token: give admin.token_file or WEIR_TOKEN, or listen on loopback", address)}}
	}
	err := s.api.prepare(address)
	if err == nil {
		err = s.metrics.prepare(cfg.Admin.MetricsListen)
	}
	if err == nil {
		err = s.Apply(cfg)
	}
	if err != nil {
		s.metrics.abandon()
		s.api.abandon()
		return err
	}
	// The old server may need the old token, so it goes first.
	s.api.retire()
	s.token.Store(&token)
	s.api.commit()
	s.metrics.retire()
	s.metrics.commit()
	return nil
}

// Log returns the service's logger, which never waits. Close flushes it.
func (s *Service) Log() *slog.Logger { return s.log.Logger }

// Limiter returns the limit that the admin servers share with any other HTTP server
// of the process.
func (s *Service) Limiter() *web.Limiter { return s.limiter }

// Reloads says how reloading has gone. Before the first, it is about the start.
type Reloads struct {
	Possible  bool      `json:"possible"`
	OK        bool      `json:"ok"`
	Time      time.Time `json:"time"`
	Error     string    `json:"error,omitempty"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
}

var errNoFile = errors.New("there is no configuration to reload")

// Reload makes the file the truth again, or changes nothing. It logs the outcome.
func (s *Service) Reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return proxy.ErrStopping
	} else if s.options.Load == nil {
		return errNoFile
	}
	cfg, err := s.options.Load()
	if err == nil {
		err = s.apply(cfg)
	}

	r := *s.reloads.Load()
	if r.OK, r.Time, r.Error = err == nil, time.Now(), ""; r.OK {
		r.Succeeded++
		s.options.Log.Info("reloaded", "proxies", len(cfg.Proxies), "links", len(cfg.Links))
	} else {
		r.Failed, r.Error = r.Failed+1, err.Error()
		s.options.Log.Error("not reloaded; nothing has changed", "error", r.Error)
	}
	s.reloads.Store(&r)
	return err
}

// Close ends the proxies at once, and the admin servers.
func (s *Service) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.Server.Close()
	s.api.close()
	s.metrics.close()
	s.log.Flush()
}
