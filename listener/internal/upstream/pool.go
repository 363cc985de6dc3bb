// Package upstream chooses the server for each connection or flow, keeps track of which
// servers fail, and dials them.
package upstream

import (
	"context"
	"iter"
	"log/slog"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/ring"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// A Pool is the upstreams of one listener. If there are several, they form a
// consistent-hash ring. It is safe for concurrent use.
type Pool struct {
	all       []*Upstream
	byAddress map[string]*Upstream
	ring      *ring.Ring
	log       *slog.Logger
}

// NewPool returns a pool of one or more addresses, each host:port. An upstream that is also in
// old keeps its health and its counters. old may be nil.
func NewPool(old *Pool, addresses []string, log *slog.Logger) *Pool {
	if old == nil {
		old = new(Pool)
	}
	p := &Pool{byAddress: make(map[string]*Upstream), ring: old.ring, log: log}
	for _, address := range addresses {
		u := old.byAddress[address]
		if u == nil {
			u = &Upstream{Address: address}
			u.literal, _ = parseLiteral(address)
		}
		p.all, p.byAddress[address] = append(p.all, u), u
	}
	if !slices.Equal(p.all, old.all) {
		p.ring = ring.New(addresses)
	}
	return p
}

// All returns the upstreams in the order that they were given.
func (p *Pool) All() []*Upstream { return p.all }

// Has reports whether u is in the pool.
func (p *Pool) Has(u *Upstream) bool { return p.byAddress[u.Address] == u }

// from yields the upstream that a client hashes to, and then the others in the order of the ring.
func (p *Pool) from(client shaper.Client) iter.Seq[*Upstream] {
	if len(p.all) == 1 {
		return slices.Values(p.all)
	}
	return func(yield func(*Upstream) bool) {
		for address := range p.ring.From([]byte(client.String())) {
			if !yield(p.byAddress[address]) {
				return
			}
		}
	}
}

// PickUDP returns the first upstream for a client that is not backing off. If all are backing
// off, it returns the one that the client hashes to, and false.
func (p *Pool) PickUDP(client shaper.Client) (own *Upstream, healthy bool) {
	for u := range p.from(client) {
		if !u.udp.backingOff() {
			return u, true
		} else if own == nil {
			own = u
		}
	}
	return own, false
}

// FailedUDP notes that an upstream has refused a flow, or that its name did not resolve.
func (p *Pool) FailedUDP(u *Upstream, err error) { p.failed(u, &u.udp, err) }

// A Dial is one client's TCP connection to the pool, while it is being made.
type Dial struct {
	pool   *Pool
	dialer Dialer
	client shaper.Client
	// first is the upstream whose attempt has been begun, or nil.
	first   *Upstream
	attempt attempt
}

// Dial begins to connect, without blocking. If the client's first upstream is healthy and needs
// no lookup, the handshake starts at once. The caller must call Wait exactly once.
func (p *Pool) Dial(dialer Dialer, client shaper.Client) *Dial {
	d := &Dial{pool: p, dialer: dialer, client: client}
	for own := range p.from(client) {
		if !own.Named() && own.tcp.working() {
			d.first, d.attempt = own, dialer.begin(own.literal)
		}
		break
	}
	return d
}

// Connected reports whether the handshake has already succeeded, so that Wait will not block.
func (d *Dial) Connected() bool { return d.attempt.connected() }

// Wait returns a connection to the first of the client's upstreams that answers. Those
// that are backing off come last, since one of them may be back.
func (d *Dial) Wait(ctx context.Context) (conn sock.Conn, err error) {
	if d.first != nil {
		if conn, err = d.dialer.finish(ctx, d.attempt, d.dialer.Timeout); d.recordAndStop(ctx, d.first, err) {
			return conn, err
		}
	}
	var backingOff []*Upstream
	for u := range d.pool.from(d.client) {
		if u == d.first {
			continue
		}
		if !u.tcp.try(d.dialer.Timeout) {
			backingOff = append(backingOff, u)
		} else if conn, err = d.dialer.Dial(ctx, u.Address); d.recordAndStop(ctx, u, err) {
			return conn, err
		}
	}
	for _, u := range backingOff {
		if conn, err = d.dialer.Dial(ctx, u.Address); d.recordAndStop(ctx, u, err) {
			break
		}
	}
	return conn, err
}

// recordAndStop records the result of dialing u, and reports whether no further upstream should be tried.
func (d *Dial) recordAndStop(ctx context.Context, u *Upstream, err error) bool {
	if err == nil {
		d.pool.recovered(u)
	} else if ctx.Err() == nil && !sock.IsShortage(err) {
		d.pool.failed(u, &u.tcp, err)
	}
	return err == nil || ctx.Err() != nil
}

// An Upstream is one server.
type Upstream struct {
	Address string         // host:port
	literal netip.AddrPort // Address parsed, or the zero value if it has a name
	status
	rechecked lookup
}

// Named reports whether the upstream's address needs a lookup.
func (u *Upstream) Named() bool { return !u.literal.IsValid() }
