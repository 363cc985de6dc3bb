package listener

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/cidr"
	"github.com/weir/weir/internal/forward"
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

// Fixtures are what a listener keeps for life.
type Fixtures struct {
	// Up shapes what clients send, and Down what they receive. Both are required.
	Up, Down *shaper.Shaper
	// Log gets warnings at a bounded pace. Nil discards them.
	Log *slog.Logger
}

// Config is what a listener does with its callers.
type Config struct {
	// Upstreams are each host:port, resolved for each connection or flow. Several
	// are a ring, up to MaxUpstreams. Or the only one is Forward. One is required.
	Upstreams []string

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

	// SlowUploads keeps a client on this host from running megabytes ahead of the
	// upstream. It would cost a fast connection some CPU.
	SlowUploads bool

	ConnectTimeout time.Duration
	// IdleTimeout ends what has moved nothing and has nothing queued. Zero
	// leaves TCP connections open.
	IdleTimeout time.Duration
	// MaxConnections caps connections plus flows. Zero leaves that to the host.
	MaxConnections int
	// UDPReplies ends a flow once each datagram has had so many replies.
	UDPReplies int
}

// A setup is a Config, and what is made of it. It is immutable.
type setup struct {
	Config
	upstreams *upstreams
	trusted   cidr.Table[struct{}]
	forward   *forward.Proxy // if the upstream is Forward
}

func (l *Listener) config() *setup { return l.setup.Load() }

// Update puts config in force, for open connections and flows too. Connections
// keep their upstream, and so do flows unless it is gone. It waits for no peer.
// Calls must not overlap.
func (l *Listener) Update(config Config) {
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, DefaultConnectTimeout)
	if config.Policy == nil {
		config.Policy = new(plainPolicy)
	}
	old := l.config()
	s := &setup{Config: config, upstreams: newUpstreams(cmp.Or(old, new(setup)).upstreams, config.Upstreams, config.ConnectTimeout, l.port.receives)}
	s.trusted.Add(struct{}{}, config.AcceptProxyProtocol...)
	if config.Upstreams[0] == Forward {
		if l.forward.Load() == nil {
			l.forward.Store(forward.New(func(ctx context.Context, address string) (*net.TCPConn, error) {
				return l.config().upstreams.dialAddress(ctx, address)
			}, l.failedToConnect))
		}
		s.forward = l.forward.Load()
	}

	l.host.mu.Lock()
	l.setup.Store(s)
	if old == nil || old.Seed != config.Seed {
		l.tcpSeeds.Seed(config.Seed, 1)
		l.udpSeeds.Seed(config.Seed, 2)
	}
	l.expireLater()
	l.host.mu.Unlock()
	l.Refresh()
}
