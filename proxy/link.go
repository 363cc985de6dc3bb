package proxy

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
)

// A link is a running [config.Link]. It keeps its buckets and the clock of its rules when
// its configuration changes.
type link struct {
	scheduleOwner
	shapers Pair[*shaper.Link]
	// schedule is atomic because each new connection reads it without Server.mu.
	schedule atomic.Pointer[schedule]

	// Server.mu guards the remaining fields.
	config  *config.Link // This includes the overrides. It is nil before the first update.
	cluster clusterScope
}

// newLink returns a link without limits. The caller must update it, and later stop its schedule.
func (s *Server) newLink(name string) *link {
	l := &link{shapers: Pair[*shaper.Link]{s.scheduler.NewLink(shaper.LinkSettings{}), s.scheduler.NewLink(shaper.LinkSettings{})}}
	l.log = s.log.With("link", name)
	return l
}

// update gives the link a new schedule for c, unless nothing has changed. The link keeps
// the pointer, so the caller must not modify c.
func (l *link) update(c *config.Link, cluster clusterScope, zone *time.Location) {
	old := l.schedule.Load()
	if old != nil {
		if l.cluster == cluster && old.inZone(zone) && l.config.Equal(c) {
			return
		}
		old.stop()
	}
	l.config, l.cluster = c, cluster
	s := l.newSchedule(c.Up, c.Down, c.Rules, zone)
	s.onChange = func(_ []bool, shaping Pair[config.Shaping]) {
		up, down := shaping.Up.LinkLimits(), shaping.Down.LinkLimits()
		up.Pooled, down.Pooled = cluster.pooled(config.Up), cluster.pooled(config.Down)
		l.shapers.Up.Set(up)
		l.shapers.Down.Set(down)
	}
	l.schedule.Store(s)
	s.evaluate()
	if old == nil {
		s.logHours()
		l.logSettings("sharing")
	}
}

// losesLimit reports whether c makes a direction unlimited that has a limit now.
func (l *link) losesLimit(c *config.Link) bool {
	limited := func(s config.Shaping) bool { return s.LinkLimits().Limit().Rate > 0 }
	return l.config != nil && (limited(l.config.Up) && !limited(c.Up) || limited(l.config.Down) && !limited(c.Down))
}
