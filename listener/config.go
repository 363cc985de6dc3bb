package listener

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/cidr"
	"github.com/weir/weir/internal/defaults"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/policy"
	"github.com/weir/weir/listener/internal/relay"
	"github.com/weir/weir/listener/internal/upstream"
	"github.com/weir/weir/shaper"
)

// Config says what a listener does with its connections and flows.
type Config struct {
	// Upstreams are each host:port, and a name is resolved for each connection or flow. At least one is
	// required, and several form a consistent-hash ring. The single word "forward" makes a forward
	// proxy, whose clients name their destination by HTTP or SOCKS5.
	Upstreams []string

	// Policy decides how each connection is treated. Nil accepts all, with no impairments.
	Policy Policy
	// Seed determines every random choice.
	Seed uint64
	// Admit limits how often connections may start. Nil is no limit.
	Admit Admitter

	// SendProxyProtocol is the version of the PROXY header that TCP upstreams get: 1, 2, or 0 for none.
	SendProxyProtocol byte
	// AcceptProxyProtocol lists the senders whose connections must begin with a PROXY header.
	AcceptProxyProtocol []netip.Prefix

	// SlowUploads says that the policy gives some clients a low upload limit. Every connection then gets
	// small segments, which keep its sender from buffering megabytes, and cost a fast upload some CPU.
	SlowUploads bool

	// ForwardToHost lets a forward proxy's clients on other hosts reach this host's
	// loopback and link-local addresses.
	ForwardToHost bool
	// ResetFailedRequests has a forward proxy reset the connection of a plain HTTP request
	// that it cannot pass on. Otherwise it sends an error response.
	ResetFailedRequests bool

	// ConnectTimeout bounds the lookup of an upstream and the handshake with it. Zero is 10 s.
	ConnectTimeout time.Duration
	// IdleTimeout ends a connection or flow that has moved nothing and has nothing queued.
	// Zero is never for TCP, and two minutes for UDP.
	IdleTimeout time.Duration
	// MaxConnections limits connections plus flows. With zero, only the host's descriptors limit them.
	MaxConnections int
	// UDPReplies ends a flow once each of its datagrams has had so many replies. Zero never does.
	UDPReplies int
}

type (
	// A Policy decides how a listener treats each TCP connection and UDP flow. When its
	// answers change, call [Listener.Refresh].
	Policy = policy.Policy
	// ConnInfo is what a [Policy] knows about one connection or flow.
	ConnInfo = policy.ConnInfo
	// A ResolvedPolicy is the answer of a [Policy] for one connection or flow.
	ResolvedPolicy = policy.Resolved
	// A DirectionPolicy is the part of a [ResolvedPolicy] for one direction.
	DirectionPolicy = policy.Direction
)

// An Admitter limits how often clients may open connections and flows, as the limiters of package
// admit do. A listener makes one call at a time, and the call must not block.
type Admitter interface {
	// Admit reports whether the client may open one more, and how long that must wait first.
	Admit(shaper.Client) (wait time.Duration, ok bool)
}

// A Confirmer is an [Admitter] whose decision must be confirmed, for example by Redis, before the
// upstream is dialed. Confirm may block, and the connection keeps its slot meanwhile.
type Confirmer interface {
	Confirm(context.Context, shaper.Client) bool
}

// settings are a Config together with what is derived from it. They are immutable.
type settings struct {
	Config
	relay         relay.Config
	headerSenders cidr.Table[struct{}]
	forwards      bool
}

// Update applies a configuration, also to open connections and flows. A connection keeps its
// upstream, and so does a flow unless that upstream was removed. Update waits for no peer.
// Calls must not overlap.
func (l *Listener) Update(config Config) {
	old := cmp.Or(l.settings.Load(), new(settings))
	s := &settings{Config: config, forwards: config.Upstreams[0] == defaults.Forward}
	s.headerSenders.Add(struct{}{}, config.AcceptProxyProtocol...)
	s.relay = relay.Config{
		Policy:         cmp.Or[Policy](config.Policy, new(policy.Fixed)),
		Upstreams:      upstream.NewPool(old.relay.Upstreams, config.Upstreams, l.env.Log),
		ConnectTimeout: cmp.Or(config.ConnectTimeout, defaults.ConnectTimeout),
	}
	if config.IdleTimeout != defaults.Never {
		s.relay.IdleTimeout = config.IdleTimeout
	}

	l.admitMu.Lock()
	if old.Upstreams == nil || old.Seed != config.Seed {
		l.tcpSeeds.Seed(config.Seed, 1)
		l.udpSeeds.Seed(config.Seed, 2)
	}
	l.settings.Store(s)
	l.admitMu.Unlock()
	l.table.SetLimits(conntrack.Limits{
		MaxSlots:        config.MaxConnections,
		FlowIdleTimeout: cmp.Or(config.IdleTimeout, defaults.UDPIdleTimeout),
		UDPReplies:      config.UDPReplies,
	})
	l.Refresh()
}

// Refresh asks the policy again for the port and for every open connection and flow.
// It waits for no peer.
func (l *Listener) Refresh() {
	l.revision.Add(1)
	l.syncPort()
	for _, c := range l.table.Conns() {
		c.Refresh()
	}
}
