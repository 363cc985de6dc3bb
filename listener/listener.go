// Package listener accepts TCP connections and UDP flows, and relays them to an upstream through
// a pair of shapers. Most programs want package proxy, which builds listeners from a configuration.
//
//	host, _ := listener.NewHost(queue.NewMemory(1<<30), 0)
//	defer host.Close()
//	l := host.New(listener.Dependencies{
//		Up:   shaper.New(shaper.Settings{}),
//		Down: shaper.New(shaper.Settings{Rate: 10 * shaper.Mbit}),
//	})
//	defer l.Close()
//	err := host.Bind(listener.BindRequest{Listener: l, Address: "127.0.0.1:8080", TCP: true})
//	l.Update(listener.Config{Upstreams: []string{"app.internal:80"}})
//
// A TCP stream that has lost bytes never looks complete: it ends in a reset.
//
// # The stages
//
// This package owns the ports, and takes each connection through these stages in order:
//
//	accept    accept.go, on the sockets of port.go and bind.go
//	identify  internal/identify reads a PROXY header
//	policy    admit.go asks the [Policy]
//	admit     admit.go takes a slot in internal/conntrack, and asks the [Admitter]
//	dial      dial.go uses internal/upstream, and for a forward proxy internal/forward
//	relay     internal/relay
package listener

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/logqueue"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/identify"
	"github.com/weir/weir/listener/internal/relay"
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/shaper"
)

// Dependencies are what a listener is given once, and keeps for as long as it lives.
type Dependencies struct {
	// Up shapes what clients send, and Down what they receive. Both are required.
	Up, Down *shaper.Shaper
	// Log gets warnings at a bounded rate. The listener never waits for it. Nil discards them.
	Log *slog.Logger
}

// A Listener is one port, with all of its connections and flows. It is safe for concurrent use.
type Listener struct {
	host     *Host
	port     port
	table    *conntrack.Table
	env      relay.Env
	settings atomic.Pointer[settings]
	// revision counts the calls of Refresh, so that a flow that is being set up can tell if it missed one.
	revision      atomic.Int64
	headerTimeout time.Duration

	// reached and unreachable are the destinations of a forward proxy.
	reached, unreachable addressList

	stopped     context.Context //nolint:containedctx // Stop cancels it, which ends the reading of PROXY headers.
	markStopped context.CancelFunc
	markClosed  context.CancelFunc // cancels env.Closed
	closeOnce   sync.Once

	// admitMu guards the seeds, and is held around calls of the Admitter. No lock of this
	// package is taken while it is held.
	admitMu            sync.Mutex
	tcpSeeds, udpSeeds rand.PCG
}

var processStart = time.Now()

// clock reads the monotonic clock.
func clock() time.Duration { return time.Since(processStart) }

// New returns a listener. It accepts once [Host.Bind] has given it a port and
// [Listener.Update] a configuration. The caller must close it.
func (h *Host) New(deps Dependencies) *Listener {
	l, log := &Listener{host: h, headerTimeout: identify.HeaderTimeout}, logqueue.Wrap(deps.Log).Logger
	l.env = relay.Env{
		Network: h.network, Stats: stats.NewRecorder(deps.Up, deps.Down, log), Log: log,
		Clock: clock, Timeouts: relay.DefaultTimeouts, CheckLoop: l.port.checkLoop,
		Config: func() *relay.Config { return &l.settings.Load().relay },
	}
	l.env.Closed, l.markClosed = context.WithCancel(context.Background())
	l.stopped, l.markStopped = context.WithCancel(l.env.Closed)
	l.table = h.budget.NewTable(l.env.Stats, &l.env.Tasks)
	return l
}

// Stop refuses new connections and flows, and lets the open ones go on. It does not block.
func (l *Listener) Stop() {
	l.table.Stop()
	l.markStopped()
	l.port.stop(false)
}

// Shutdown stops l, waits until its connections and flows have ended or ctx is done, and
// closes it. It returns ctx's error if it had to abort any of them.
func (l *Listener) Shutdown(ctx context.Context) (err error) {
	l.Stop()
	aborted := make(chan bool, 1)
	cancelAbort := context.AfterFunc(ctx, func() { aborted <- l.abortAll() })
	l.env.Tasks.Wait()
	if !cancelAbort() && <-aborted {
		err = ctx.Err()
	}
	l.Close()
	return err
}

// Close resets the open connections, drops what is queued, and frees the port.
// It waits for no peer, and may be called more than once.
func (l *Listener) Close() {
	l.Stop()
	l.abortAll()
	l.env.Tasks.Wait()
	l.port.stop(true)
	l.closeOnce.Do(func() {
		l.port.release(l.host)
		l.table.Close()
		l.env.Stats.Close()
	})
}

// abortAll ends every connection and flow, and reports whether there was any.
func (l *Listener) abortAll() bool {
	l.markClosed()
	return l.table.Abort()
}
