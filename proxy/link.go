package proxy

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
)

// A link is a running [config.Link]. Its buckets and its clock outlive each change.
type link struct {
	up, down *shaper.Link
	log      *slog.Logger
	began    atomic.Pointer[time.Time]
	schedule atomic.Pointer[schedule]

	// Guarded by the server's lock.
	config *config.Link // nil before the first update
	seat   seat
}

// newLink returns a link that the caller must update, and stop.
func (s *Server) newLink(name string) *link {
	return &link{up: s.scheduler.NewLink(shaper.LinkSettings{}), down: s.scheduler.NewLink(shaper.LinkSettings{}), log: s.log.With("link", name)}
}

// update puts c in force, which it keeps.
func (l *link) update(c *config.Link, in seat, zone *time.Location) {
	old := l.schedule.Load()
	if old != nil {
		if l.seat == in && old.zone.String() == zone.String() && l.config.Equal(c) {
			return
		}
		old.stop()
	}
	s := &schedule{timing: timing{zone, l.log, &l.began}, rules: c.Rules}
	s.changed = func(due []bool) {
		up, down := s.resolve(c.Up, c.Down, s.forAll(due))
		for d, limits := range map[config.Direction]shaper.LinkSettings{config.Up: up.LinkLimits(), config.Down: down.LinkLimits()} {
			limits.Pooled = in.pooled(d)
			l.direction(d).Set(limits)
		}
	}
	l.config, l.seat = c, in
	l.schedule.Store(s)
	s.start(old != nil)
	if old == nil {
		l.logSettings("sharing", c)
	}
}

// lifts reports whether c leaves a direction without the limit that it had.
func (l *link) lifts(c *config.Link) bool {
	lifted := func(before, after config.Shaping) bool {
		return before.LinkLimits().Limit().Rate > 0 && after.LinkLimits().Limit().Rate == 0
	}
	return l.config != nil && (lifted(l.config.Up, c.Up) || lifted(l.config.Down, c.Down))
}

func (l *link) stop() { l.schedule.Load().stop() }

// lift takes the limits of a link that is gone away, and so out of its cluster.
func (l *link) lift() {
	l.up.Set(shaper.LinkSettings{})
	l.down.Set(shaper.LinkSettings{})
}

func (l *link) direction(d config.Direction) *shaper.Link {
	if d == config.Up {
		return l.up
	}
	return l.down
}

// begin is told of traffic on any of its proxies.
func (l *link) begin() { l.schedule.Load().begin() }
