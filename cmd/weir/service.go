package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/config"
)

func adminFlag() cli.Flag {
	return &cli.StringFlag{Name: "admin", Usage: "serve the dashboard, the admin API and the metrics at this `ADDRESS`, like 9347 or unix:PATH", Category: "Process"}
}

func adminAddress(c *cli.Context) (string, error) {
	address, err := config.ParseAdminAddress(c.String("admin"))
	if err != nil {
		return "", usagef("--admin: %q %w", c.String("admin"), err)
	}
	return address, nil
}

// tokenFromEnv returns the token in an environment variable, or "" if the variable is empty.
func tokenFromEnv(variable string) (config.Secret, error) {
	text := os.Getenv(variable)
	token, err := config.ParseToken(text)
	if err != nil && text != "" {
		return "", usagef("%s %w", variable, err)
	}
	return token, nil
}

// startService starts the configuration that load returns, and calls load again for each
// reload. If load is nil, the service starts without proxies, cannot be reloaded, and does not
// drain at a stop.
func startService(c *cli.Context, load func() (config.Config, error)) (_ *admin.Service, err error) {
	cfg := config.Config{Drain: config.NoDrain}
	if load != nil {
		if cfg, err = load(); err != nil {
			return nil, err
		}
	}
	options := admin.Options{Version: c.App.Version, Load: load}
	if options.Options, err = proxyOptions(c); err != nil {
		return nil, err
	}
	// Under exec, a failed dial resets the connection. The command could mistake an HTTP 502
	// from weir for a response from the real server.
	options.ResetFailedRequests = c.Command.Name == "exec"
	if options.Token, err = tokenFromEnv("WEIR_TOKEN"); err != nil {
		return nil, err
	}
	if c.IsSet("admin") {
		if options.Listen, err = adminAddress(c); err != nil {
			return nil, err
		}
	}
	return admin.Start(cfg, options)
}

// signals holds the channels on which run and toxiproxy receive their signals.
type signals struct{ stop, reload chan os.Signal }

// catchSignals installs the signal handlers. Call it before binding any port, so that no
// signal is missed.
func catchSignals() signals {
	s := signals{make(chan os.Signal, 2), make(chan os.Signal, 1)}
	signal.Notify(s.stop, os.Interrupt, syscall.SIGTERM)
	signal.Notify(s.reload, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // The proxies must keep running if the reader of the log exits.
	return s
}

// serve reloads the service on each SIGHUP. On SIGINT or SIGTERM it drains the service,
// closes it and returns.
func (s signals) serve(ctx context.Context, service *admin.Service) {
	defer service.Close()
	go func() {
		for range s.reload {
			_ = service.Reload() // Reload logs its own error.
		}
	}()

	// SdNotify does nothing without systemd, and systemd itself reports a missing notification.
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	received := <-s.stop
	_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)

	cfg := service.Config()
	service.Log().Info("stopping: no new connections; signal again to exit at once", "signal", received.String(), "drain", cfg.DrainTime().String())
	if err := service.Drain(ctx, s.stop); err != nil {
		service.Log().Warn(err.Error())
	}
}
