// Package admin runs a configuration together with the HTTP servers that show and change
// it. The admin server has the API, the dashboard and the metrics. The optional metrics
// server has only /metrics and /healthz. The package holds no shaping state: it reads
// snapshots from package proxy.
//
//   - service.go starts, reloads and closes the proxies and both servers.
//   - endpoint.go binds a server's address, and moves the server to a new one on a reload.
//   - access.go checks each request's token, origin and Host header.
//   - api.go has the routes and their errors, and patch.go handles overrides.
//   - status.go defines the JSON of the API, and metrics.go the Prometheus metrics.
//   - dashboard.go serves the page in the dashboard folder.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/logqueue"
	"github.com/weir/weir/proxy"
)

// Options are the settings that come from the command line and the environment.
type Options struct {
	proxy.Options
	// Load reads the configuration for a reload. If Load is nil, every reload fails.
	Load func() (config.Config, error)
	// Listen, if set, overrides the configuration's admin.listen.
	Listen string
	// Token is the admin token to use if the configuration has none.
	Token config.Secret
	// Version is reported in the status and the metrics.
	Version string
}

// A Service is a running configuration, with its admin and metrics servers if it has any.
type Service struct {
	*proxy.Server
	options Options
	started time.Time
	log     logqueue.Logger // The proxies share this logger.
	limiter *web.Limiter

	token        atomic.Pointer[config.Secret]
	reloadStatus atomic.Pointer[ReloadStatus]

	// mu serializes reloads, and guards the fields below. Lock order: mu comes before the
	// locks of the proxy.Server and of the limiter.
	mu           sync.Mutex
	api, metrics endpoint
	closed       bool
}

// Start runs cfg. If Start fails, no port stays bound. Otherwise the caller must close the
// service.
func Start(cfg config.Config, options Options) (*Service, error) {
	log := logqueue.Wrap(options.Log)
	options.Log = log.Logger
	s := &Service{options: options, started: time.Now(), log: log, limiter: web.NewLimiter()}
	s.reloadStatus.Store(&ReloadStatus{Possible: options.Load != nil, OK: true, Time: s.started})
	metrics := s.metricsHandler()
	s.api = endpoint{service: s, key: "admin.listen", handler: s.checkAccess(s.apiRoutes(metrics))}
	s.metrics = endpoint{service: s, key: "admin.metrics_listen", handler: rejectWebPages(s.monitoringRoutes(metrics))}

	// The server starts without proxies, so that the admin ports are protected from forward
	// proxies before any proxy accepts a connection.
	var err error
	if s.Server, err = proxy.Start(config.Config{}, options.Options); err != nil {
		return nil, err
	}
	s.mu.Lock() // A reload request can arrive as soon as the API is served.
	defer s.mu.Unlock()
	if err := s.apply(cfg); err != nil {
		s.Server.Close()
		return nil, err
	}
	return s, nil
}

// apply puts cfg into effect, or changes nothing. It binds the new addresses of the HTTP
// servers first, and switches to them only after the proxies have been applied.
func (s *Service) apply(cfg config.Config) error {
	address := cmp.Or(s.options.Listen, cfg.Admin.Listen)
	token := cmp.Or(cfg.Admin.Token, s.options.Token)
	if address != "" && token == "" && !isHostLocal(address) {
		return config.Errors{{Key: s.api.key, Problem: fmt.Sprintf(
			"%q is reachable from other hosts, so it needs a token: set admin.token_file or WEIR_TOKEN, or listen on loopback", address)}}
	}
	err := s.api.prepare(address)
	if err == nil {
		err = s.metrics.prepare(cfg.Admin.MetricsListen)
	}
	if err == nil {
		err = s.Apply(cfg)
	}
	if err != nil {
		s.metrics.rollback()
		s.api.rollback()
		return err
	}
	// Stop the old server before the token changes. The new token may be empty, which would
	// leave a public address unprotected.
	s.api.stopOldServer()
	s.token.Store(&token)
	s.api.commit()
	s.metrics.stopOldServer()
	s.metrics.commit()
	return nil
}

// Log returns the service's logger, which never blocks. Close flushes it.
func (s *Service) Log() *slog.Logger { return s.log.Logger }

// NewHTTPServer returns a server that shares the connection limit of the admin server.
func (s *Service) NewHTTPServer(handler http.Handler, idleTimeout time.Duration) *web.Server {
	return web.NewServer(handler, s.limiter, idleTimeout, s.Log())
}

// Reload reads the configuration again and applies it, which removes all overrides. If Reload
// fails, nothing has changed. It logs the outcome.
func (s *Service) Reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return proxy.ErrStopping
	} else if s.options.Load == nil {
		return errors.New("there is no configuration to reload")
	}
	cfg, err := s.options.Load()
	if err == nil {
		err = s.apply(cfg)
	}

	status := *s.reloadStatus.Load()
	status.OK, status.Time = err == nil, time.Now()
	if err == nil {
		status.Succeeded++
		status.Error = ""
		s.Log().Info("reloaded", "proxies", len(cfg.Proxies), "links", len(cfg.Links))
	} else {
		status.Failed++
		status.Error = err.Error()
		s.Log().Error("not reloaded; nothing has changed", "error", status.Error)
	}
	s.reloadStatus.Store(&status)
	return err
}

// Drain stops accepting connections, and waits for the open ones until the configured drain
// time ends or a signal arrives. It returns an error if it had to reset any connection.
func (s *Service) Drain(ctx context.Context, signals <-chan os.Signal) error {
	cfg := s.Config()
	ctx, cancel := context.WithTimeout(ctx, cfg.DrainTime())
	defer cancel()
	go func() {
		select {
		case <-signals:
			cancel()
		case <-ctx.Done():
		}
	}()
	if s.Shutdown(ctx) != nil {
		return errors.New("the connections that were still open have been reset")
	}
	return nil
}

// Close stops the proxies without draining them, and then stops the HTTP servers.
func (s *Service) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.Server.Close()
	s.api.close()
	s.metrics.close()
	s.log.Flush()
}
