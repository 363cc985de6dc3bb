package proxy

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// A proxy is a running [config.Proxy]. Its port, buckets, counters and clock
// outlive each change.
type proxy struct {
	up, down *shaper.Shaper
	listener *listener.Listener
	log      *slog.Logger
	options  *Options
	began    atomic.Pointer[time.Time]

	// Guarded by the server's lock.
	config    *config.Proxy // nil before the first update
	base      *config.Proxy // the same, without overrides
	policy    *policy
	seed      uint64
	admitter  listener.Admitter
	ruleBytes ruleBytes
}

func (s *Server) newProxy(name string) *proxy {
	p := &proxy{up: s.scheduler.New(shaper.Settings{}), down: s.scheduler.New(shaper.Settings{}), log: s.log.With("proxy", name), options: &s.options}
	p.listener = s.host.New(listener.Dependencies{Up: p.up, Down: p.down, Log: p.log})
	p.seed = uint64(rand.Uint32()) // short enough to type
	return p
}

// update puts c in force, which it keeps.
func (p *proxy) update(c *config.Proxy, at place, zone *time.Location, base *config.Proxy) {
	old, oldBase := p.policy, p.base
	p.base = base
	if old != nil && old.place == at && old.schedule.zone.String() == zone.String() && p.config.Equal(c) {
		return
	}
	if old != nil {
		old.schedule.stop()
	}
	if old == nil || p.config.Admit != c.Admit || old.seat != at.seat {
		closeAdmitter(p.admitter)
		p.admitter = newAdmitter(c.Admit, at.seat)
	}
	p.config, p.seed, p.ruleBytes = c, *cmp.Or(c.Seed, &p.seed), p.ruleBytes.of(c.Rules)

	settings := listener.Config{
		Upstreams:           c.Upstreams(),
		Seed:                p.seed,
		Admit:               p.admitter,
		SendProxyProtocol:   c.SendProxyProtocol,
		AcceptProxyProtocol: c.AcceptProxyProtocol,
		ConnectTimeout:      c.ConnectTimeout,
		IdleTimeout:         c.IdleTimeout,
		MaxConnections:      c.MaxConnections,
		UDPReplies:          c.UDPReplies,
		ForwardToHost:       c.ForwardToHost,
		ResetFailedRequests: p.options.ResetFailedRequests,
	}
	p.policy = newPolicy(c, at, p.ruleBytes, timing{zone, p.log, &p.began}, func(up, down shaper.Settings) {
		// A limit may move between the proxy and its callers' terms, so the proxy
		// lifts its own only after they have theirs.
		p.up.Set(keepLimits(up, p.up.Settings()))
		p.down.Set(keepLimits(down, p.down.Settings()))
		p.listener.Update(settings)
		p.up.Set(up)
		p.down.Set(down)
	})
	settings.Policy = p.policy
	p.policy.schedule.start(old != nil)
	if old == nil {
		p.logSettings("listening")
	} else if !oldBase.Equal(base) && describeProxy(oldBase) != describeProxy(base) {
		p.logSettings("changed")
	}
}

// keepLimits returns next, with the limits on the whole that it lacks from before.
func keepLimits(next, before shaper.Settings) shaper.Settings {
	if next.Rate == 0 && next.Trace == nil {
		next.Rate, next.Trace, next.Pooled = before.Rate, before.Trace, before.Pooled
	}
	next.PacketRate, next.Link = cmp.Or(next.PacketRate, before.PacketRate), cmp.Or(next.Link, before.Link)
	return next
}

func (p *proxy) close() {
	p.policy.schedule.stop()
	p.listener.Close()
	closeAdmitter(p.admitter)
	p.up.Set(shaper.Settings{}) // which leaves its link and its cluster
	p.down.Set(shaper.Settings{})
	p.logEnd()
}

// ruleBytes count what the callers of each named rule get, up and down.
type ruleBytes map[string]*[2]atomic.Int64

// of returns the counters of rules, which go on from b's.
func (b ruleBytes) of(rules []config.Rule) ruleBytes {
	next := make(ruleBytes)
	for i := range rules {
		if name := rules[i].Name; name != "" {
			next[name] = cmp.Or(b[name], new([2]atomic.Int64))
		}
	}
	return next
}
