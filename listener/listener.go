// Package listener accepts TCP connections and UDP flows, and relays them to an
// upstream through a pair of shapers. Most programs want package proxy, which
// builds listeners from a configuration.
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
// A stream that was cut never looks complete: it ends in a reset.
package listener

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/logqueue"
	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// A Listener is a port and all that came through it. It is safe for concurrent use.
type Listener struct {
	host     *Host
	fixtures Dependencies
	setup    atomic.Pointer[setup]
	port     port
	revision atomic.Int64 // counts the refreshes
	patience patience

	counters counters
	reporter reporter
	log      logqueue.Logger

	reached, unreachable addressList // by a forward proxy

	closed    context.Context //nolint:containedctx // ends dials and lookups, which no caller waits for
	close     context.CancelFunc
	stopped   context.Context //nolint:containedctx // likewise for headers, and sooner
	stop      context.CancelFunc
	active    sync.WaitGroup // seats, and work for them
	closeOnce sync.Once

	// Guarded by the host's lock.
	tcpSeeds, udpSeeds rand.PCG
	room               room
	tenants            map[shaper.Client]*tenant
	descriptors        int                     // that its connections and flows hold
	byFlows            minheap.Slot[*Listener] // in the host's heap, while it has flows
	pending            map[*pendingConn]struct{}
	relays             map[*relay]struct{}
	flows              map[sock.Peer]*flow
	expiry             *time.Timer
}

// New returns a listener, which accepts once it has had a port from [Host.Bind]
// and then a config from [Listener.Update]. The caller must close it.
func (h *Host) New(fixtures Dependencies) *Listener {
	l := &Listener{
		host:     h,
		fixtures: fixtures,
		patience: defaultPatience,
		log:      logqueue.Wrap(fixtures.Log),
		pending:  make(map[*pendingConn]struct{}),
		tenants:  make(map[shaper.Client]*tenant),
		relays:   make(map[*relay]struct{}),
		flows:    make(map[sock.Peer]*flow),
	}
	l.reporter.listener, l.byFlows.Value = l, l
	l.closed, l.close = context.WithCancel(context.Background())
	l.stopped, l.stop = context.WithCancel(l.closed)

	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners++
	return l
}

// lastFlowIdle is how long a UDP flow may be quiet once its listener stops. A
// flow has no end of its own, so this is taken for one.
const lastFlowIdle = 500 * time.Millisecond

// flowIdle returns how long a flow may be quiet.
func (l *Listener) flowIdle() time.Duration {
	idle := cmp.Or(l.config().IdleTimeout, DefaultUDPIdleTimeout)
	if l.stopped.Err() != nil {
		return min(idle, lastFlowIdle)
	}
	return idle
}

// Stop takes no more connections or flows. It does not wait.
func (l *Listener) Stop() {
	l.host.mu.Lock()
	l.stop()
	l.expireLater()
	l.host.mu.Unlock()
	l.port.stop(false)
}

// Shutdown stops l, waits until its connections and flows have ended or ctx is
// done, and closes it. It returns ctx's error if it had to cut anything off.
func (l *Listener) Shutdown(ctx context.Context) (err error) {
	l.Stop()
	cut := make(chan bool, 1)
	spare := context.AfterFunc(ctx, func() { cut <- l.cutOff() })
	l.active.Wait()
	if !spare() && <-cut {
		err = ctx.Err()
	}
	l.Close()
	return err
}

// Close resets the open connections, drops what is queued, and frees the port.
// It waits for no peer, and may be called more than once.
func (l *Listener) Close() {
	l.Stop()
	l.cutOff()
	l.active.Wait()
	l.port.stop(true)
	l.closeOnce.Do(func() {
		l.port.release(l.host)
		l.reporter.stop()
		l.host.mu.Lock()
		defer l.host.mu.Unlock()
		l.host.listeners--
	})
}

// cutOff ends all that has a seat, and reports whether anything had.
func (l *Listener) cutOff() bool {
	l.close()
	l.host.mu.Lock()
	seated := l.room.seated
	if l.expiry != nil {
		l.expiry.Stop()
	}
	l.host.mu.Unlock()

	relays, flows := l.open()
	for _, r := range relays {
		r.abort()
	}
	for _, f := range flows {
		f.end()
	}
	return seated > 0
}
