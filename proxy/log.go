package proxy

import (
	"log/slog"
	"strings"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
)

func (p *proxy) logSettings(message string) {
	address := p.listener.Addr().String()
	shaping := p.policy.schedule.inForce()
	log := p.log
	if p.base.Link != "" {
		log = log.With("link", p.base.Link, "weight", max(1, p.base.Weight))
	}
	log.Info(message,
		"protocol", p.base.Protocol.String(),
		"listen", address,
		"upstream", strings.Join(p.base.Upstreams(), ","),
		"up", config.FormatLimits(shaping.Up),
		"down", config.FormatLimits(shaping.Down),
		"round_trip", (shaping.Up.Delay + shaping.Down.Delay).String(),
		"rules", len(p.base.Rules),
		"seed", p.seed,
		"reachable_from", config.Reach(address))
}

// describeProxy returns a proxy's settings as text, so that two versions can be compared.
func describeProxy(p *config.Proxy) string {
	return (&config.Config{Proxies: []config.Proxy{*p}}).Describe()
}

// logChangedLinks logs each link whose settings differ from those of the same name in oldLinks.
func (s *Server) logChangedLinks(oldLinks []config.Link) {
	describe := func(l config.Link) string { return (&config.Config{Links: []config.Link{l}}).Describe() }
	for _, old := range oldLinks {
		if l := s.links[old.Name]; l != nil && describe(old) != describe(*l.config) {
			l.logSettings("changed")
		}
	}
}

func (l *link) logSettings(message string) {
	shaping := l.schedule.Load().inForce()
	l.log.Info(message, "up", config.FormatLimits(shaping.Up), "down", config.FormatLimits(shaping.Down), "rules", len(l.config.Rules))
}

// logHours logs the state of each rule that has hours. The owner calls it for its first schedule.
func (s *schedule) logHours() {
	for i, active := range s.activeNow() {
		if s.rules[i].Hours.String() != "" {
			s.logRule(i, active, time.Now())
		}
	}
}

// logRule logs whether the rule with index i is active, and when its hours next begin or end.
func (s *schedule) logRule(i int, active bool, now time.Time) {
	log := s.owner.log.With("rule", config.Label(s.rules, i))
	if next := s.rules[i].Hours.Next(now.In(s.zone)); !next.IsZero() {
		log = log.With("zone", s.zone.String(), "next_change", next.Format("Mon 2006-01-02 15:04 MST"))
	}
	if active {
		log.Info("rule applies")
	} else {
		log.Info("rule does not apply")
	}
}

// logOverrides logs one line for each target of the overrides, in order of first appearance.
func (s *Server) logOverrides(message string, overrides config.Overrides) {
	unlogged := overrides.ByTarget()
	for _, o := range overrides {
		if ofTarget := unlogged[o.Target]; ofTarget != nil {
			delete(unlogged, o.Target)
			s.log.Info(message, "target", o.Target.String(), "was", describeOverrides(ofTarget, o.Target))
		}
	}
}

// describeOverrides returns the overrides of one target as key=value pairs.
func describeOverrides(overrides config.Overrides, t config.Target) string {
	var pairs []string
	for _, o := range overrides.Of(t) {
		pairs = append(pairs, o.Key()+"="+o.Value())
	}
	return strings.Join(pairs, " ")
}

// logStopped logs the proxy's final counters.
func (p *proxy) logStopped() {
	stats := p.listener.Stats()
	p.log.Info("stopped",
		slog.Int64("connections", stats.Opened),
		slog.GroupAttrs("refused", listener.Attrs(stats.Refusals.All())...),
		slog.Int64("cut", stats.Cut),
		slog.Int64("failed", stats.Failed),
		slog.Int64("overrun", stats.Overrun),
		p.trafficAttr(config.Up, stats.Up),
		p.trafficAttr(config.Down, stats.Down))
}

// trafficAttr returns the counters of one direction. It omits the impairment counters that are zero.
func (p *proxy) trafficAttr(d config.Direction, t listener.Traffic) slog.Attr {
	attrs := []slog.Attr{slog.Int64("bytes", t.Bytes)}
	if p.base.Protocol.HasUDP() {
		attrs = append(attrs, slog.Int64("datagrams", t.Delivered), slog.Int64("dropped", t.Drops.Total()))
	}
	for _, a := range []slog.Attr{
		slog.Int64("duplicated", t.Duplicated), slog.Int64("reordered", t.Reordered),
		slog.Int64("corrupted", t.Corrupted), slog.Int64("lost_segments", t.LostSegments),
	} {
		if a.Value.Int64() > 0 {
			attrs = append(attrs, a)
		}
	}
	return slog.GroupAttrs(string(d), append(attrs, listener.Attrs(t.Drops.All())...)...)
}
