package listener

import (
	"cmp"
	"log/slog"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/cidr"
	"github.com/weir/weir/listener/internal/upstream"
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

// Dependencies are what a listener keeps for life.
type Dependencies struct {
	// Up shapes what clients send, and Down what they receive. Both are required.
	Up, Down *shaper.Shaper
	// Log gets warnings at a bounded pace, and is never waited for. Nil discards them.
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

	// ForwardToHost lets a forward proxy's clients on other hosts reach this host's
	// loopback and link-local addresses.
	ForwardToHost bool
	// ResetFailedRequests has a forward proxy reset the connection of a plain HTTP request
	// that it cannot pass on. Otherwise it sends an error response.
	ResetFailedRequests bool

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
	upstreams *upstream.Pool
	trusted   cidr.Table[struct{}]
}

func (s *setup) forwards() bool { return s.Upstreams[0] == Forward }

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
	s := &setup{Config: config, upstreams: upstream.NewPool(cmp.Or(old, new(setup)).upstreams, config.Upstreams, l.log.Logger)}
	s.trusted.Add(struct{}{}, config.AcceptProxyProtocol...)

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
