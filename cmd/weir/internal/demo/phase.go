package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper"
)

// A phase is the traffic of one protocol.
type phase interface {
	name() string
	// prepare returns the server's side. All traffic ends with ctx, and runs in
	// the group.
	prepare(ctx context.Context, group *sync.WaitGroup, p config.Proxy) probe.Handlers
	// start begins the client's side.
	start(ctx context.Context, group *sync.WaitGroup, address string) error
	// lead is how long the first bytes take to arrive.
	lead() time.Duration
	meter(config.Direction) *probe.Meter
	// judge returns what was asked of a direction, and what else there is to say.
	judge(config.Direction, listener.Stats) (asked shaper.Rate, note string)
}

// runPhase gives a phase a proxy of its own, so that it starts with full buckets
// and empty queues.
func (d Demo) runPhase(ctx context.Context, ph phase, p config.Proxy, length time.Duration) ([]result, error) {
	var group sync.WaitGroup
	defer group.Wait()
	traffic, stop := context.WithTimeout(ctx, length)
	defer stop()

	upstream, err := probe.Serve("127.0.0.1:0", ph.prepare(traffic, &group, p))
	if err != nil {
		return nil, err
	}
	defer upstream.Close()
	p.Listen, p.Upstream = "127.0.0.1:0", upstream.Addr
	d.Config.Proxies = []config.Proxy{p}
	server, err := proxy.Start(d.Config, d.Options)
	if err != nil {
		return nil, err
	}
	defer server.Close()

	start := time.Now()
	if err := ph.start(traffic, &group, server.Addr(p.Name)); err != nil {
		return nil, err
	}
	d.showProgress(traffic, ph, start)
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	var results []result
	end, stats := time.Now(), server.Snapshot().Proxies[p.Name].Stats
	for _, direction := range []config.Direction{config.Down, config.Up} {
		r := result{name: ph.name() + " " + string(direction), measured: shaper.Rate(ph.meter(direction).Rate(start.Add(warmUp+ph.lead()), end))}
		r.asked, r.note = ph.judge(direction, stats)
		results = append(results, r)
	}
	return results, nil
}

// showProgress prints the rates of the last half second, until ctx is done.
func (d Demo) showProgress(ctx context.Context, ph phase, start time.Time) {
	const window = 500 * time.Millisecond
	pause, before, after, end := window, "", "\n", "\n"
	if d.Redraw {
		pause, before, after, end = 100*time.Millisecond, "\r\x1b[K", "", "\r\x1b[K"
	}
	ticker := time.NewTicker(pause)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			fmt.Fprint(d.Out, end)
			return
		case now := <-ticker.C:
			from := now.Add(-min(window, now.Sub(start)*3/4))
			rate := func(direction config.Direction) string {
				return config.FormatBits(shaper.Rate(ph.meter(direction).Rate(from, now)))
			}
			fmt.Fprintf(d.Out, "%s%s %3.1f s   down %-16s up %s%s", before, ph.name(), now.Sub(start).Seconds(), rate(config.Down), rate(config.Up), after)
		}
	}
}
