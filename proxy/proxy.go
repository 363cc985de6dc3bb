package proxy

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// A proxy is a running [config.Proxy]. It keeps its port, its buckets, its counters and the
// clock of its rules when its configuration changes.
type proxy struct {
	scheduleOwner
	up, down *shaper.Shaper
	listener *listener.Listener
	options  *Options

	// Server.mu guards the remaining fields.
	policy    *policy       // The configuration in the policy includes the overrides.
	base      *config.Proxy // This is the configuration without the overrides. It is nil before the first update.
	seed      uint64
	admitter  listener.Admitter
	ruleBytes ruleBytes
}

// newProxy returns a proxy without a port or a policy. The caller must bind and update it.
func (s *Server) newProxy(name string) *proxy {
	p := &proxy{
		up:      s.scheduler.New(shaper.Settings{}),
		down:    s.scheduler.New(shaper.Settings{}),
		options: &s.options,
		seed:    uint64(rand.Uint32()), // A 32-bit seed is short enough to type.
	}
	p.log = s.log.With("proxy", name)
	p.listener = s.host.New(listener.Dependencies{Up: p.up, Down: p.down, Log: p.log})
	return p
}

// update gives the proxy a new policy for c, unless nothing has changed. base is c without
// its overrides. The proxy keeps both pointers, so the caller must not modify the values.
func (p *proxy) update(c, base *config.Proxy, shared sharedLimits, zone *time.Location) {
	old, oldBase := p.policy, p.base
	p.base = base
	if old != nil {
		if old.shared == shared && old.schedule.inZone(zone) && old.config.Equal(c) {
			return
		}
		old.schedule.stop()
	}
	if old == nil || old.config.Admit != c.Admit || old.shared.cluster != shared.cluster {
		closeAdmitter(p.admitter)
		p.admitter = newAdmitter(c.Admit, shared.cluster)
	}
	if c.Seed != nil {
		p.seed = *c.Seed
	}
	p.ruleBytes = p.ruleBytes.carryOver(c.Rules)
	p.policy = newPolicy(c, shared, p.ruleBytes, p.newSchedule(c.Up, c.Down, c.Rules, zone))

	settings := listener.Config{
		Policy:              p.policy,
		Upstreams:           c.Upstreams(),
		Seed:                p.seed,
		Admit:               p.admitter,
		SendProxyProtocol:   c.SendProxyProtocol,
		AcceptProxyProtocol: c.AcceptProxyProtocol,
		ConnectTimeout:      c.ConnectTimeout,
		IdleTimeout:         c.IdleTimeout,
		MaxConnections:      c.MaxConnections,
		UDPReplies:          c.UDPReplies,
		SlowUploads:         slices.ContainsFunc(c.Rules, slowsUploads),
		ForwardToHost:       c.ForwardToHost,
		ResetFailedRequests: p.options.ResetFailedRequests,
	}
	p.policy.start(func(up, down shaper.Settings) { p.configure(settings, up, down) })
	if old == nil {
		p.policy.schedule.logHours()
		p.logSettings("listening")
	} else if !oldBase.Equal(base) && describeProxy(oldBase) != describeProxy(base) {
		p.logSettings("changed")
	}
}

// slowsUploads reports whether a rule sets an upload limit so low that what a sender's
// kernel can buffer, about 4 MB, would take over a second to pass.
func slowsUploads(rule config.Rule) bool {
	var up config.Shaping
	rule.Apply(config.Up, &up)
	return slices.ContainsFunc([]shaper.Rate{up.ClientRate, up.ConnectionRate}, func(r shaper.Rate) bool { return r > 0 && r <= 25*shaper.Mbit })
}

// configure sets the shapers and the listener, which resolves the policy again for every
// open connection and flow. A change may replace a limit of the whole proxy with limits for
// each client or connection. The old limit is therefore removed last, so that traffic is
// never unlimited in between.
func (p *proxy) configure(settings listener.Config, up, down shaper.Settings) {
	p.up.Set(keepLimits(up, p.up.Settings()))
	p.down.Set(keepLimits(down, p.down.Settings()))
	p.listener.Update(settings)
	p.up.Set(up)
	p.down.Set(down)
}

// keepLimits returns next, plus each proxy-wide limit of previous that next would remove.
func keepLimits(next, previous shaper.Settings) shaper.Settings {
	if next.Rate == 0 && next.Trace == nil {
		next.Rate, next.Trace, next.Pooled = previous.Rate, previous.Trace, previous.Pooled
	}
	next.PacketRate = cmp.Or(next.PacketRate, previous.PacketRate)
	next.Link = cmp.Or(next.Link, previous.Link)
	return next
}

// close closes the port, resets the open connections, and logs the final counters.
func (p *proxy) close() {
	p.policy.schedule.stop()
	p.listener.Close()
	closeAdmitter(p.admitter)
	// Empty settings detach the shapers from their link and their cluster.
	p.up.Set(shaper.Settings{})
	p.down.Set(shaper.Settings{})
	p.logStopped()
}

// ruleBytes counts, by rule name, the bytes delivered for the connections that a rule matches.
type ruleBytes map[string]*Pair[atomic.Int64]

// carryOver returns counters for the named rules. A rule that b already counts keeps its counters.
func (b ruleBytes) carryOver(rules []config.Rule) ruleBytes {
	next := make(ruleBytes)
	for i := range rules {
		if name := rules[i].Name; name != "" {
			next[name] = cmp.Or(b[name], new(Pair[atomic.Int64]))
		}
	}
	return next
}
