package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/weir/weir/cmd/weir/internal/admin"
)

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
	drain, cancel := context.WithTimeout(ctx, cfg.DrainTime())
	defer cancel()
	go func() {
		<-s.stop
		cancel()
	}()
	if service.Shutdown(drain) != nil {
		service.Log().Warn("the connections that were still open have been reset")
	}
}
