// Package policy declares how a listener learns what to do with each connection and flow.
// Package listener re-exports its types.
package policy

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// A Policy decides how a listener treats each TCP connection and UDP flow. Its methods are
// called from many goroutines, and must not block.
type Policy interface {
	// Resolve returns the client that a connection counts as in the shapers, and what applies
	// to the connection now. A nil result denies the connection.
	Resolve(ConnInfo) (shaper.Client, *Resolved)
	// Refusing reports whether the listening port should be closed.
	Refusing() bool
}

// ConnInfo is what a [Policy] knows about one TCP connection or UDP flow.
type ConnInfo struct {
	// Addr is the client's address. Behind a load balancer, it comes from the PROXY header.
	Addr netip.Addr
	UDP  bool
	// Seed determines the connection's random choices. It depends only on the listener's seed
	// and on how many connections of the same protocol came before.
	Seed uint64
}

// Resolved is a policy's answer for one connection. It is immutable, and is shared by all
// connections that match the same rules.
type Resolved struct {
	Up, Down Direction
	// MaxConnections limits the connections plus flows with the same limit key. Zero is no limit.
	MaxConnections int
	// LimitKey groups clients for MaxConnections, for admission and for the choice of upstream.
	// If it is empty, the key is the client's address prefix.
	LimitKey string
}

// Direction is the part of a resolved policy that applies to one direction.
type Direction struct {
	// Class holds the rate limits. Nil stands for the shaper's own settings.
	Class  *shaper.Class
	Faults fault.Settings
	// Counters are each increased by the number of bytes delivered.
	Counters []*atomic.Int64
}

// Key returns the limit key of a client under r.
func (r *Resolved) Key(client shaper.Client) shaper.Client {
	if r.LimitKey != "" {
		return shaper.Client{Group: r.LimitKey}
	}
	return shaper.Client{Prefix: client.Prefix}
}

// ConnectDelay returns the longer of the two directions' connect delays.
func (r *Resolved) ConnectDelay() time.Duration {
	return max(r.Up.Faults.ConnectDelay, r.Down.Faults.ConnectDelay)
}

// MustEnd reports whether an open connection must be ended: because an outage has begun, or
// because r is nil and so denies it.
func (r *Resolved) MustEnd() bool {
	return r == nil || max(r.Up.Faults.State, r.Down.Faults.State) >= fault.Reset
}

// Fixed is a [Policy] that accepts every connection and gives all of them the same answer.
type Fixed struct{ Resolved Resolved }

// Resolve makes each address a client, or each /64 of IPv6.
func (p *Fixed) Resolve(c ConnInfo) (shaper.Client, *Resolved) {
	return shaper.Client{Prefix: shaper.ClientPrefix{}.Of(c.Addr)}, &p.Resolved
}

// Refusing always reports false.
func (*Fixed) Refusing() bool { return false }
