package proxy

import (
	"context"
	"log/slog"
	"strings"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
)

func (p *proxy) logSettings(message string) {
	address := p.listener.Addr().String()
	up, down := p.policy.schedule.inForce(p.config.Up, p.config.Down)
	log := p.log
	if p.config.Link != "" {
		log = log.With("link", p.config.Link, "weight", max(1, p.config.Weight))
	}
	log.Info(message,
		"protocol", p.config.Protocol.String(),
		"listen", address,
		"upstream", strings.Join(p.config.Upstreams(), ","),
		"up", config.FormatLimits(up),
		"down", config.FormatLimits(down),
		"round_trip", (up.Delay + down.Delay).String(),
		"rules", len(p.base.Rules),
		"seed", p.seed,
		"reachable_from", config.Reach(address))
}

// describeProxy returns text that differs if the settings of two proxies do.
func describeProxy(p *config.Proxy) string {
	return (&config.Config{Proxies: []config.Proxy{*p}}).Describe()
}

func (s *Server) logChangedLinks(before []config.Link) {
	describe := func(l config.Link) string { return (&config.Config{Links: []config.Link{l}}).Describe() }
	was := make(map[string]string)
	for _, l := range before {
		was[l.Name] = describe(l)
	}
	for _, l := range s.config.Links {
		if was[l.Name] != "" && was[l.Name] != describe(l) {
			s.links[l.Name].logSettings("changed", &l)
		}
	}
}

func (l *link) logSettings(message string, c *config.Link) {
	up, down := l.schedule.Load().inForce(c.Up, c.Down)
	l.log.Info(message, "up", config.FormatLimits(up), "down", config.FormatLimits(down), "rules", len(c.Rules))
}

func (s *Server) logOverrides(message string, overrides config.Overrides) {
	untold := overrides.ByTarget()
	for _, o := range overrides {
		if own := untold[o.Target]; own != nil {
			delete(untold, o.Target)
			s.log.Info(message, "target", o.Target.String(), "was", describe(own, o.Target))
		}
	}
}

// describe lists the overrides of a target.
func describe(overrides config.Overrides, t config.Target) string {
	var words []string
	for _, o := range overrides.Of(t) {
		words = append(words, o.Key()+"="+o.Value())
	}
	return strings.Join(words, " ")
}

func (p *proxy) logEnd() {
	stats := p.listener.Stats()
	p.log.LogAttrs(context.Background(), slog.LevelInfo, "stopped",
		slog.Int64("connections", stats.Opened),
		slog.GroupAttrs("refused", listener.Attrs(stats.Refusals.All())...),
		slog.Int64("cut", stats.Cut),
		slog.Int64("failed", stats.Failed),
		slog.Int64("overrun", stats.Overrun),
		p.traffic(config.Up, stats.Up),
		p.traffic(config.Down, stats.Down))
}

func (p *proxy) traffic(d config.Direction, t listener.Traffic) slog.Attr {
	attrs := []slog.Attr{slog.Int64("bytes", t.Bytes)}
	if p.config.Protocol.HasUDP() {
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
