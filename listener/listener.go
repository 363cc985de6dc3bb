// Package listener accepts TCP connections and UDP flows, and relays them to an
// upstream through a pair of shapers. Most programs want package proxy, which
// builds listeners from a configuration.
//
//	host, _ := listener.NewHost(queue.NewMemory(1<<30), 0)
//	defer host.Close()
//	l, _ := host.Listen(listener.Config{
//		Address: "127.0.0.1:8080", Upstreams: []string{"app.internal:80"}, TCP: true,
//		Up:   shaper.New(shaper.Settings{}),
//		Down: shaper.New(shaper.Settings{Rate: 10 * shaper.Mbit}),
//	})
//	defer l.Close()
//	l.Start()
//
// A stream that was cut never looks complete: it ends in a reset.
package listener

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/cidr"
	"github.com/weir/weir/internal/forward"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// The timeouts that a zero in [Config] stands for.
const (
	DefaultConnectTimeout = 10 * time.Second
	DefaultUDPIdleTimeout = 2 * time.Minute
)

// Forward is the upstream of a proxy whose clients say where to, by HTTP or SOCKS5.
const Forward = "forward"

// Never is an idle timeout that does not come.
const Never = 100 * 365 * 24 * time.Hour

// Config describes one listener.
type Config struct {
	Address string // host:port to bind
	// Upstreams are each host:port, resolved for each connection or flow. Several
	// are a ring, up to MaxUpstreams. Or the only one is Forward.
	Upstreams []string
	TCP, UDP  bool // with both, they share the port

	// Up shapes what clients send, and Down what they receive. Both are required.
	Up, Down *shaper.Shaper
	// Policy gives each caller its terms. Nil lets everyone in, without faults.
	Policy Policy
	Seed   uint64 // of every random choice
	// Admit may be nil, for no limit.
	Admit Admitter

	// SendProxyProtocol is the version of the header that TCP upstreams get, 1 or
	// 2, or 0 for none.
	SendProxyProtocol byte
	// AcceptProxyProtocol are the senders whose connections must begin with one.
	AcceptProxyProtocol []netip.Prefix

	ConnectTimeout time.Duration
	// IdleTimeout ends what has moved nothing and has nothing queued. Zero
	// leaves TCP connections open.
	IdleTimeout time.Duration
	// MaxConnections caps connections plus flows. Zero leaves that to the host.
	MaxConnections int
	// UDPReplies ends a flow once each datagram has had so many replies.
	UDPReplies int

	// Log gets warnings at a bounded pace. Nil discards them.
	Log *slog.Logger
}

// A Listener is a bound port and all that came through it. It is safe for
// concurrent use.
type Listener struct {
	host     *Host
	config   Config
	address  netip.AddrPort
	upstream *upstreams
	trusted  cidr.Table[struct{}]
	forward  *forward.Proxy // if the upstream is Forward
	port     port
	revision atomic.Int64 // counts the refreshes
	patience patience

	counters counters
	reporter reporter

	closed    context.Context //nolint:containedctx // ends dials and lookups, which no caller waits for
	close     context.CancelFunc
	stopped   context.Context //nolint:containedctx // likewise for headers, and sooner
	stop      context.CancelFunc
	active    sync.WaitGroup // seats, and the accepting goroutine
	closeOnce sync.Once

	// Guarded by the host's lock.
	tcpSeeds, udpSeeds rand.PCG
	room               room
	tenants            map[shaper.Client]*tenant
	arrivals           map[*arrival]struct{}
	relays             map[*relay]struct{}
	flows              map[sock.Peer]*flow
	flowIdle           time.Duration
	expiry             *time.Timer
}

// Listen binds a port. Nothing is accepted until [Listener.Start]. The caller
// must close the listener.
func (h *Host) Listen(config Config) (*Listener, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, DefaultConnectTimeout)
	if n := len(config.Upstreams); n == 0 || n > MaxUpstreams {
		return nil, fmt.Errorf("listen: there are %d upstreams, not 1 to %d", n, MaxUpstreams)
	}
	if config.Policy == nil {
		config.Policy = new(plainPolicy)
	}
	l := &Listener{
		host:     h,
		config:   config,
		patience: defaultPatience,
		arrivals: make(map[*arrival]struct{}),
		tenants:  make(map[shaper.Client]*tenant),
		relays:   make(map[*relay]struct{}),
		flows:    make(map[sock.Peer]*flow),
		flowIdle: cmp.Or(config.IdleTimeout, DefaultUDPIdleTimeout),
	}
	if err := l.bind(); err != nil {
		return nil, err
	}
	l.upstream = newUpstreams(config.Upstreams, l.address, config.ConnectTimeout)
	l.trusted.Add(struct{}{}, config.AcceptProxyProtocol...)
	if config.Upstreams[0] == Forward {
		l.forward = forward.New(l.upstream.dialAddress, l.failedToConnect)
	}
	l.tcpSeeds.Seed(config.Seed, 1)
	l.udpSeeds.Seed(config.Seed, 2)
	l.reporter.listener = l
	l.closed, l.close = context.WithCancel(context.Background())
	l.stopped, l.stop = context.WithCancel(l.closed)

	h.mu.Lock()
	defer h.mu.Unlock()
	h.descriptors -= l.sockets()
	return l, nil
}

func (l *Listener) sockets() int {
	if l.config.TCP && l.config.UDP {
		return 2
	}
	return 1
}

// Addr returns the bound address, with the real port if 0 was asked for.
func (l *Listener) Addr() netip.AddrPort { return l.address }

// lastFlowIdle is how long a UDP flow may be quiet once its listener stops. A
// flow has no end of its own, so this is taken for one.
const lastFlowIdle = 500 * time.Millisecond

// Stop takes no more connections or flows. It does not wait.
func (l *Listener) Stop() {
	l.host.mu.Lock()
	l.stop()
	l.flowIdle = min(l.flowIdle, lastFlowIdle)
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
		if l.forward != nil {
			l.forward.Close()
		}
		l.reporter.stop()
		l.host.mu.Lock()
		defer l.host.mu.Unlock()
		l.host.descriptors += l.sockets()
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
