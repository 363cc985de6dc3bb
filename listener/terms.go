package listener

import (
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// A ConnInfo is one connection or flow, as a [Policy] knows it.
type ConnInfo struct {
	Addr netip.Addr
	UDP  bool
	// Seed is for its random choices. It follows from the listener's seed, and
	// from how many callers of its protocol came before.
	Seed uint64
}

// ResolvedPolicy are how callers are treated. They are immutable.
type ResolvedPolicy struct {
	Up, Down DirectionPolicy
	// MaxConnections caps the client's connections plus flows, unless it is zero.
	MaxConnections int
	// LimitKey, if set, is whom callers count for at the caps, in admission and on the
	// ring. Otherwise that is their client's prefix.
	LimitKey string
}

func (t *ResolvedPolicy) party(id shaper.Client) shaper.Client {
	if t.LimitKey != "" {
		return shaper.Client{Group: t.LimitKey}
	}
	return shaper.Client{Prefix: id.Prefix}
}

// A DirectionPolicy is the terms of one direction.
type DirectionPolicy struct {
	Class  *shaper.Class // nil for the shaper's own settings
	Faults fault.Settings
	// Counters each get the bytes that are delivered.
	Counters []*atomic.Int64
}

func (t *ResolvedPolicy) alwaysCloses() bool {
	return t.Up.Faults.AlwaysClose || t.Down.Faults.AlwaysClose
}

func (t *ResolvedPolicy) connectDelay() time.Duration {
	return max(t.Up.Faults.ConnectDelay, t.Down.Faults.ConnectDelay)
}

// resets reports whether the terms, or the lack of any, end a connection.
func (t *ResolvedPolicy) resets() bool {
	return t == nil || max(t.Up.Faults.State, t.Down.Faults.State) >= fault.Reset
}

// A Policy decides a listener's terms. It is called from many goroutines, and
// must not wait. When its answers change, call [Listener.Refresh].
type Policy interface {
	// ResolvedPolicy returns whom a caller counts for and its terms, or nil to deny it.
	Resolve(ConnInfo) (shaper.Client, *ResolvedPolicy)
	// Refusing reports whether the port should be closed.
	Refusing() bool
}

// plainPolicy lets everyone in, without faults.
type plainPolicy struct{ terms ResolvedPolicy }

func (p *plainPolicy) Resolve(c ConnInfo) (shaper.Client, *ResolvedPolicy) {
	return shaper.Client{Prefix: shaper.ClientPrefix{}.Of(c.Addr)}, &p.terms
}

func (*plainPolicy) Refusing() bool { return false }

// Refresh puts the policy's present answers in force, for open connections and
// flows too. It waits for no peer.
func (l *Listener) Refresh() {
	l.revision.Add(1)
	l.tendPort()
	l.host.mu.Lock()
	pending := slices.Collect(maps.Keys(l.pending))
	l.host.mu.Unlock()
	for _, p := range pending {
		p.refresh()
	}
	relays, flows := l.open()
	for _, r := range relays {
		r.refresh()
	}
	for _, f := range flows {
		f.refresh()
	}
}

func (l *Listener) open() ([]*relay, []*flow) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	return slices.Collect(maps.Keys(l.relays)), slices.Collect(maps.Values(l.flows))
}

// An instant is a time on the monotonic clock.
type instant = time.Duration

const notSet instant = 1<<63 - 1

var epoch = time.Now()

func clock() instant { return time.Since(epoch) }
