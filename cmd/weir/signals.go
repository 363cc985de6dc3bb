package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/weir/weir/cmd/weir/internal/admin"
)

// signals are those that a weir in the foreground acts on.
type signals struct{ stop, reload chan os.Signal }

// catchSignals is called before any port is bound, so that none is missed.
func catchSignals() signals {
	s := signals{make(chan os.Signal, 2), make(chan os.Signal, 1)}
	signal.Notify(s.stop, os.Interrupt, syscall.SIGTERM)
	signal.Notify(s.reload, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not take the traffic with it
	return s
}

// serve reloads a service until it is told to stop, and then drains and closes it.
func (s signals) serve(ctx context.Context, service *admin.Service) {
	defer service.Close()
	go func() {
		for range s.reload {
			_ = service.Reload() // it logs
		}
	}()

	// Without systemd these do nothing, and with it a failure shows there.
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	received := <-s.stop
	_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)

	cfg := service.Config()
	service.Log().Info("stopping: no new connections; signal again to end at once", "signal", received.String(), "drain", cfg.DrainTime().String())
	drain, endNow := context.WithTimeout(ctx, cfg.DrainTime())
	defer endNow()
	go func() {
		<-s.stop
		endNow()
	}()
	if service.Shutdown(drain) != nil {
		service.Log().Warn("the connections that were still open have been reset")
	}
}
