package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/shaper"
)

// trials lists the experiments in the order of the table.
var trials = []trial{
	{rateError(1), []row{{"Worst rate error, one connection, 64 kbit/s to 5 Gbit/s, either direction", "%.3f%%", atMost(0.2, "%")}}},
	{rateError(100), []row{{"Worst rate error, 100 connections on one limit, likewise", "%.3f%%", atMost(0.2, "%")}}},
	{udpRateError, []row{{"Worst rate error, UDP offered twice the limit, 64 kbit/s to 1 Gbit/s, either direction", "%.3f%%", atMost(0.2, "%")}}},
	{udpOverload, []row{
		{"UDP offered twice 10 Mbit/s with a queue of 50 ms: wait, p99", "%.1f ms", atMost(55, " ms")},
		{"…datagrams out of order", "%.0f", atMost(0, "")},
		{"…datagrams neither delivered nor counted as dropped", "%.0f", atMost(0, "")},
	}},
	{ripple, []row{{"Ripple at 1 Mbit/s", "%.3f", belowBest(0.5)}}},
	{transferTime, []row{{"Time for a 1 s transfer at 1 and 100 Mbit/s, worst error", "%.2f%%", atMost(1.5, "%")}}},
	{fairness, []row{{"Two clients with 20 and 1 connections on one limit, Jain's index", "%.4f", atLeast(0.99)}}},
	{weirOnly(linkShares), []row{{"Three proxies on a link, with weights and a guarantee: worst error of a share", "%.2f%%", atMost(2, "%")}}},
	{smallRequests, []row{{"Small request beside 8 downloads on 10 Mbit/s, p99", "%.2f ms", atMost(5, " ms")}}},
	{weirOnly(liveChanges), []row{
		{"A change through the API beside 1000 stuck connections, p95", "%.1f ms", atMost(10, " ms")},
		{"…and until an open connection follows it, worst", "%.1f ms", atMost(50, " ms")},
	}},
	{clustered(0, onProxy, onLink), clusterRows("a proxy's or a link's limit", atMost(105, "%"), atMost(1, " s"))},
	{clustered(0, onClient), clusterRows("one client's limit", noTarget, atMost(1, " s"))},
	{clustered(25*time.Millisecond, onProxy), clusterRows("a proxy's limit, with Redis 50 ms away", atMost(105, "%"), atMost(1, " s"))},
	{redisLoad, []row{
		{"Redis's CPU for a cluster with 10,000 clients at their limit", "%.0f%%", noTarget},
		{"…and with as many that use little of it", "%.0f%%", noTarget},
	}},
	{hiddenUpload, []row{{"Upload hidden in buffers at 1 Mbit/s", "%.2f MB", belowBest(0.33)}}},
	{excessDelay, []row{{"Delay of 10 ms each way: excess round trip, median", "%.2f ms", belowBest(0.5)}}},
	{longFatLink, []row{
		{"1 Gbit/s with a delay of 100 ms each way", "%.0f Mbit/s", atLeast(998)},
		{"…its CPU s/GB", "%.2f", belowBest(0.5)},
		{"…and its memory, over rate × delay", "%.2f", atMost(2, "")},
	}},
	{cost(workload{rate: shaper.Gbit}, 1), []row{{"CPU s/GB at 1 Gbit/s", "%.2f", belowBest(0.75)}}},
	{cost(workload{rate: unreachableRate}, 1), []row{
		{"CPU s/GB, one connection flat out under a limit that it cannot reach", "%.2f", belowBest(0.5)},
		{"…and its speed", "%.1f Gbit/s", aboveBest(1)},
	}},
	{cost(workload{rate: shaper.Mbit}, 1000), []row{{"CPU s/GB, 1000 connections at 1 Mbit/s each", "%.2f", belowBest(1)}}},
	{cost(workload{rate: 100 * shaper.Mbit, shared: true}, 100), []row{{"CPU s/GB, 100 connections sharing 100 Mbit/s", "%.2f", belowBest(0.5)}}},
	{roundTrip, []row{{"Round trip of 64 bytes, median", "%.3f ms", belowBest(1)}}},
	{idleConnections, []row{
		{"Memory for an idle connection", "%.1f kB", atMost(2, " kB")},
		{"…and its descriptors", "%.1f", atMost(2.05, "")},
	}},
	{shortConnections, []row{{"Short connections a second", "%.0f", aboveBest(1)}}},
	{udpSingles(datagramSize), []row{{"UDP, 1200 B sent singly at 100,000/s: CPU for each", "%.2f µs", belowBest(0.5)}}},
	{udpGSO, []row{{"UDP sent in GSO batches, as QUIC does: delivered a second", "%.0f", aboveBest(8)}}},

	{cost(workload{rate: 128 * shaper.Kbit}, 8000), []row{
		{"At scale: CPU s/GB, 8000 connections at 128 kbit/s each", "%.2f", belowBest(1)},
		{"…and their sum", "%.3f Gbit/s", noTarget},
	}},
	{udpFlows(500), flowRows("500")},
	{udpFlows(5000), flowRows("5000")},
	{udpSingles(64), []row{{"At scale: UDP, 64 B sent singly at 100,000/s: CPU for each", "%.2f µs", belowBest(0.5)}}},
	{delayedUDP, []row{
		{"At scale: UDP offered twice 1 Gbit/s, with a delay of 50 ms", "%.0f Mbit/s", atLeast(998)},
		{"…its CPU s/GB", "%.2f", noTarget},
	}},
	{weirOnly(manyProxies(100)), proxyRows("100")},
	{weirOnly(manyProxies(1000)), proxyRows("1000")},
	{asToxiproxy(cost(workload{rate: shaper.Mbit}, 1000)), []row{{"At scale: through Toxiproxy's API, CPU s/GB for 1000 connections", "%.2f", belowBest(0.5)}}},
	{weirOnly(execOverhead), []row{{"At scale: weir exec around a command that does nothing", "%.0f ms", noTarget}}},
}

// weirOnly wraps the measurement of a feature that no peer has, so that the peers are skipped.
func weirOnly(measure measureFunc) measureFunc {
	return func(c contender) ([]float64, error) {
		if c.name != "weir" {
			return nil, errors.ErrUnsupported
		}
		return measure(c)
	}
}

func flowRows(flows string) []row {
	return []row{
		{"At scale: " + flows + " UDP flows echo 20,000 datagrams a second: CPU for each", "%.1f µs", noTarget},
		{"…and the part that comes back", "%.1f%%", atLeast(99)},
	}
}

func proxyRows(proxies string) []row {
	return []row{
		{"At scale: " + proxies + " proxies start", "%.0f ms", noTarget},
		{"…reload", "%.0f ms", noTarget},
		{"…show their status", "%.0f ms", noTarget},
		{"…and rest, on this much of a core", "%.3f%%", noTarget},
	}
}

func clusterRows(what string, highest, settling target) []row {
	return []row{
		{"A cluster of three on " + what + ": worst error of the sum", "%.2f%%", atMost(2, "%")},
		{"…its highest second", "%.1f%%", highest},
		{"…its longest settling after a shift", "%.2f s", settling},
		{"…and the return of a dead instance's share", "%.2f s", atMost(2, " s")},
	}
}

// noTarget is for rows that are only reported.
var noTarget = target{text: "–", met: func(float64, []float64) bool { return true }}

// A target is the condition that weir's value in a row should meet.
type target struct {
	text string
	// met reports whether the target is met. If relative is true, the target compares weir with its
	// peers, and met is called only if at least one peer was measured.
	met      func(weir float64, peers []float64) bool
	relative bool
}

func atMost(limit float64, unit string) target {
	return target{text: fmt.Sprintf("≤ %g%s", limit, unit), met: func(weir float64, _ []float64) bool { return weir <= limit }}
}

func atLeast(limit float64) target {
	return target{text: fmt.Sprintf("≥ %g", limit), met: func(weir float64, _ []float64) bool { return weir >= limit }}
}

func belowBest(times float64) target {
	return target{fmt.Sprintf("≤ %g × best", times), func(weir float64, peers []float64) bool { return weir <= times*slices.Min(peers) }, true}
}

func aboveBest(times float64) target {
	return target{fmt.Sprintf("≥ %g × best", times), func(weir float64, peers []float64) bool { return weir >= times*slices.Max(peers) }, true}
}

func (t target) verdict(f rowResult) string {
	peers := maps.Clone(f)
	delete(peers, "weir")
	switch {
	case t.relative && len(peers) == 0:
		return "no peer"
	case t.met(f["weir"], slices.Collect(maps.Values(peers))):
		return "yes"
	default:
		return "**no**"
	}
}
