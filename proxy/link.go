package proxy

import (
	"log/slog"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
)

// A link is a running [config.Link].
type link struct {
	up, down *shaper.Link
	schedule schedule
}

// newLink returns a link whose schedule the caller must stop.
func newLink(c config.Link, scheduler *shaper.Scheduler, zone *time.Location, log *slog.Logger) *link {
	l := &link{up: scheduler.NewLink(shaper.LinkSettings{}), down: scheduler.NewLink(shaper.LinkSettings{})}
	l.schedule = schedule{rules: c.Rules, zone: zone, log: log, changed: func(due []bool) {
		up, down := l.schedule.resolve(c.Up, c.Down, l.schedule.forAll(due))
		l.up.Set(up.LinkLimits())
		l.down.Set(down.LinkLimits())
	}}
	log.Info("sharing", "up", config.FormatLimits(c.Up), "down", config.FormatLimits(c.Down), "rules", len(c.Rules))
	l.schedule.review()
	return l
}

func (l *link) direction(d config.Direction) *shaper.Link {
	if d == config.Up {
		return l.up
	}
	return l.down
}

// begin is told of traffic on any of its proxies.
func (l *link) begin() { l.schedule.begin() }
