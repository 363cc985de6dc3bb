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
	// prepare returns the handlers of the built-in server. All traffic must run in goroutines
	// of the group, and end when ctx is done.
	prepare(ctx context.Context, group *sync.WaitGroup, p config.Proxy) probe.Handlers
	// start connects the client to the proxy's address, and starts to send.
	start(ctx context.Context, group *sync.WaitGroup, address string) error
	// startupDelay returns how long the first bytes take to arrive.
	startupDelay() time.Duration
	// meter returns the meter at the receiving end of a direction.
	meter(config.Direction) *probe.Meter
	// expect returns the rate that a direction should reach, and a note for the table.
	expect(config.Direction, listener.Stats) (expected shaper.Rate, note string)
}

// pick returns the value for direction d.
func pick[T any](d config.Direction, up, down T) T { return proxy.Pair[T]{Up: up, Down: down}.Of(d) }

// runPhase runs a phase through a new proxy, so that the phase starts with full buckets and
// empty queues.
func (d Demo) runPhase(ctx context.Context, ph phase, p config.Proxy, duration time.Duration) ([]result, error) {
	var group sync.WaitGroup
	defer group.Wait()
	traffic, stop := context.WithTimeout(ctx, duration)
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
	from, end := start.Add(warmUp+ph.startupDelay()), time.Now()
	stats := server.Snapshot().Proxies[p.Name].Stats
	for _, direction := range []config.Direction{config.Down, config.Up} {
		r := result{name: ph.name() + " " + string(direction), measured: shaper.Rate(ph.meter(direction).Rate(from, end))}
		r.expected, r.note = ph.expect(direction, stats)
		results = append(results, r)
	}
	return results, nil
}

// showProgress prints the rates of the last half second, until ctx is done.
func (d Demo) showProgress(ctx context.Context, ph phase, start time.Time) {
	const window = 500 * time.Millisecond
	interval, linePrefix, lineSuffix, ending := window, "", "\n", "\n"
	if d.Redraw {
		const eraseLine = "\r\x1b[K"
		interval, linePrefix, lineSuffix, ending = 100*time.Millisecond, eraseLine, "", eraseLine
	}
	tick := time.Tick(interval)
	for {
		select {
		case <-ctx.Done():
			fmt.Fprint(d.Out, ending)
			return
		case now := <-tick:
			from := now.Add(-min(window, now.Sub(start)*3/4))
			rate := func(direction config.Direction) string {
				return config.FormatBits(shaper.Rate(ph.meter(direction).Rate(from, now)))
			}
			fmt.Fprintf(d.Out, "%s%s %3.1f s   down %-16s up %s%s", linePrefix, ph.name(), now.Sub(start).Seconds(), rate(config.Down), rate(config.Up), lineSuffix)
		}
	}
}
