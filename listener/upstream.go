package listener

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weir/weir/internal/ring"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// errLoop is the failure to reach an upstream that is the listener itself.
var errLoop = errors.New("the upstream is this proxy's own address")

// MaxUpstreams is the most in one ring.
const MaxUpstreams = ring.MaxMembers

// upstreamRest is how long one of a ring is left alone after it has failed.
const upstreamRest = 5 * time.Second

// upstreams are where a listener relays to.
type upstreams struct {
	all       []*upstream
	byAddress map[string]*upstream
	ring      *ring.Ring
	isOwn     func(netip.AddrPort) bool
	dialer    net.Dialer
}

type upstream struct {
	address  string
	literal  netip.AddrPort // the same, unless it needs a lookup
	failures atomic.Int64
	tcp, udp health

	quietUntil atomic.Int64 // the instant before which it is not warned of again
	warned     atomic.Bool
}

// A health is the instant until which an upstream rests, or zero if it works.
type health struct{ atomic.Int64 }

func (h *health) resting() bool { return int64(clock()) < h.Load() }

// try reports whether the upstream may be tried. After a rest only one caller at
// a time may, for as long as a try can take.
func (h *health) try(takes time.Duration) bool {
	until := h.Load()
	return until == 0 || int64(clock()) >= until && h.CompareAndSwap(until, int64(clock()+takes))
}

// upstreamFailed has u rest. On a ring it says so, at a bounded pace.
func (l *Listener) upstreamFailed(u *upstream, h *health, err error) {
	now := int64(clock())
	u.failures.Add(1)
	h.Store(now + int64(upstreamRest))
	if quiet := u.quietUntil.Load(); len(l.config().upstreams.all) > 1 && now >= quiet && u.quietUntil.CompareAndSwap(quiet, now+int64(time.Minute)) {
		u.warned.Store(true)
		go l.fixtures.Log.Warn("an upstream has failed, and its clients move on", "upstream", u.address, "error", err) // a log may block
	}
}

// newUpstreams keeps the health and the counts of those that old has, unless it is nil.
func newUpstreams(old *upstreams, addresses []string, timeout time.Duration, isOwn func(netip.AddrPort) bool) *upstreams {
	us := &upstreams{byAddress: make(map[string]*upstream), isOwn: isOwn}
	old = cmp.Or(old, new(upstreams))
	for _, address := range addresses {
		u := old.byAddress[address]
		if u == nil {
			u = &upstream{address: address}
			u.literal, _ = netip.ParseAddrPort(address)
		}
		us.all, us.byAddress[address] = append(us.all, u), u
	}
	us.ring = old.ring
	if !slices.Equal(us.all, old.all) {
		us.ring = ring.New(addresses)
	}
	us.dialer = net.Dialer{Timeout: timeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(resolved); err == nil && isOwn(to) {
			return errLoop
		}
		return nil
	}}
	return us
}

// from yields a client's own upstream, and then the others round the ring.
func (us *upstreams) from(client shaper.Client) iter.Seq[*upstream] {
	if len(us.all) == 1 {
		return slices.Values(us.all)
	}
	return func(yield func(*upstream) bool) {
		for address := range us.ring.From([]byte(client.String())) {
			if !yield(us.byAddress[address]) {
				return
			}
		}
	}
}

// dialTCP connects to the first of a client's upstreams that answers. Those that
// rest come last, since one of them may be back.
func (l *Listener) dialTCP(ctx context.Context, us *upstreams, client shaper.Client) (conn *net.TCPConn, err error) {
	done := func(u *upstream) bool {
		if conn, err = us.dialAddress(ctx, u.address); err == nil {
			if u.tcp.Swap(0) != 0 && u.warned.Swap(false) {
				l.fixtures.Log.Info("an upstream is back", "upstream", u.address)
			}
		} else if ctx.Err() == nil && !sock.IsShortage(err) {
			l.upstreamFailed(u, &u.tcp, err)
		}
		return err == nil || ctx.Err() != nil
	}
	var resting []*upstream
	for u := range us.from(client) {
		if !u.tcp.try(us.dialer.Timeout) {
			resting = append(resting, u)
		} else if done(u) {
			return conn, err
		}
	}
	for _, u := range resting {
		if done(u) {
			break
		}
	}
	return conn, err
}

func (us *upstreams) dialAddress(ctx context.Context, address string) (*net.TCPConn, error) {
	conn, err := us.dialer.DialContext(ctx, "tcp", address)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

// pickUDP returns the first of a client's upstreams that does not rest. If all
// do, it returns the client's own, and false.
func (us *upstreams) pickUDP(client shaper.Client) (own *upstream, fit bool) {
	for u := range us.from(client) {
		if !u.udp.resting() {
			return u, true
		} else if own == nil {
			own = u
		}
	}
	return own, false
}

// lookUpUDP returns the address for a new flow. UDP cannot try one address
// after another, so it prefers IPv4, on which more servers listen.
func (us *upstreams) lookUpUDP(ctx context.Context, u *upstream) (netip.AddrPort, error) {
	if u.literal.IsValid() {
		return u.literal, nil
	}
	ctx, cancel := context.WithTimeout(ctx, us.dialer.Timeout)
	defer cancel()
	host, service, err := net.SplitHostPort(u.address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "udp", service)
	if err != nil {
		return netip.AddrPort{}, err
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.AddrPort{}, err
	}
	first := max(0, slices.IndexFunc(addrs, func(a netip.Addr) bool { return a.Unmap().Is4() }))
	return netip.AddrPortFrom(addrs[first], uint16(port)), nil
}

func (us *upstreams) stats() []UpstreamStats {
	stats := make([]UpstreamStats, len(us.all))
	for i, u := range us.all {
		stats[i] = UpstreamStats{Address: u.address, Failures: u.failures.Load(), Failing: u.tcp.Load() != 0 || u.udp.resting()}
	}
	return stats
}
