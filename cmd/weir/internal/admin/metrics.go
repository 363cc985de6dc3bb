package admin

import (
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper"
)

func (s *Service) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// A collector builds the metrics from a snapshot at each scrape, so they cost the data path
// nothing.
type collector struct{ *Service }

// Describe sends nothing. That makes this an unchecked collector, whose series may change
// with the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

// A scope writes series that share a name prefix and a set of labels.
type scope struct {
	out                     chan<- prometheus.Metric
	descs                   map[string]*prometheus.Desc
	prefix                  string
	labelNames, labelValues []string
}

// with returns the scope with one more label.
func (s scope) with(name, value string) scope {
	s.labelNames = append(slices.Clip(s.labelNames), name)
	s.labelValues = append(slices.Clip(s.labelValues), strings.ToValidUTF8(value, "?"))
	return s
}

func (s scope) withPrefix(prefix string) scope {
	s.prefix = prefix
	return s
}

func (s scope) describe(name, help string) *prometheus.Desc {
	if name = s.prefix + name; s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc(name, help, s.labelNames, nil)
	}
	return s.descs[name]
}

func (s scope) counter(name, help string, value int64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(value), s.labelValues...)
}

func (s scope) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value, s.labelValues...)
}

// boolean writes a gauge that is 1 or 0.
func (s scope) boolean(name, help string, value bool) {
	if value {
		s.gauge(name, help, 1)
	} else {
		s.gauge(name, help, 0)
	}
}

var directions = [...]config.Direction{config.Up, config.Down}

func (c collector) Collect(out chan<- prometheus.Metric) {
	all := scope{out: out, descs: make(map[string]*prometheus.Desc), prefix: "weir_"}
	snapshot, reloads := c.Snapshot(), c.reloadStatus.Load()
	all.with("version", c.options.Version).gauge("build_info", "Always 1. The label holds weir's version.", 1)
	all.boolean("config_last_reload_successful", "Whether the last reload succeeded.", reloads.OK)
	all.gauge("config_last_reload_timestamp_seconds", "Unix time of the last reload attempt, or of the start if there was none.", float64(reloads.Time.UnixMilli())/1000)
	all.with("result", "success").counter("config_reloads_total", "Configuration reloads, by result.", reloads.Succeeded)
	all.with("result", "failure").counter("config_reloads_total", "Configuration reloads, by result.", reloads.Failed)
	all.gauge("memory_bytes", "Bytes held in queues and delay lines.", float64(snapshot.Memory))
	all.gauge("memory_limit_bytes", "Limit on the bytes held in queues and delay lines.", float64(snapshot.MemoryLimit))
	all.gauge("draining_connections", "Open TCP connections and UDP flows of proxies that a reload removed.", float64(snapshot.Draining))
	all.counter("dropped_log_lines_total", "Log lines that were dropped because the log was not read fast enough.", c.DroppedLogLines())
	if c := snapshot.Cluster; c != nil {
		all.boolean("cluster_connected", "Whether the cluster's Redis server is reachable.", c.Connected)
		all.gauge("cluster_instances", "Last known number of weir instances in the cluster.", float64(c.Instances))
		all.gauge("cluster_buckets", "Token buckets in use that are shared across the cluster.", float64(c.Buckets))
		all.gauge("cluster_disagreements", "Limits for which another instance is configured with a lower value.", float64(len(c.Lower)))
		all.counter("cluster_failures_total", "Calls to Redis that failed.", c.Failures)
	}

	for name, p := range snapshot.Proxies {
		collectProxy(all.with("proxy", name), p)
	}
	for name, l := range snapshot.Links {
		s := all.with("link", name).withPrefix("weir_link_")
		collectShaped(s, l.Shaped)
		for _, d := range directions {
			s, usage := s.with("direction", string(d)), l.Usage.Of(d)
			s.counter("bytes_total", "Payload bytes that passed the link.", usage.Bytes)
			s.counter("dropped_datagrams_total", "Datagrams of the link's proxies that were dropped because a queue was full.", usage.Overflowed)
		}
	}
}

func collectProxy(s scope, p proxy.Status) {
	collectShaped(s, p.Shaped)
	s.boolean("port_failing", "Whether the proxy failed to bind its port again after state=refuse ended.", p.PortError != nil)
	const open = "TCP connections and UDP flows that are open."
	s.with("protocol", "tcp").gauge("connections", open, float64(p.Connections))
	s.with("protocol", "udp").gauge("connections", open, float64(p.Flows))
	s.counter("connections_opened_total", "TCP connections and UDP flows that were admitted.", p.Opened)
	s.counter("connections_failed_total", "Connections and flows that could not reach any upstream.", p.Failed)
	s.counter("connections_unseen_total", "Connections and flows that started in the overflow bucket, which new clients share during a flood.", p.Unseen)
	for reason, n := range map[string]int64{"fault": p.Cut, "overrun": p.Overrun, "evicted": p.Evicted} {
		s.with("reason", reason).counter("connections_cut_total", "Connections and flows that weir terminated, by reason.", n)
	}
	for reason, n := range p.Refusals.All() {
		s.with("reason", reason).counter("connections_refused_total", "Connections and flows that were refused, by reason.", n)
	}
	for _, u := range p.Upstreams {
		s.with("upstream", u.Address).counter("upstream_dial_failures_total", "Failed attempts to connect to the upstream, including UDP port-unreachable errors.", u.Failures)
		s.with("upstream", u.Address).boolean("upstream_failing", "Whether the last attempt to reach the upstream failed.", u.Failing)
	}
	for _, d := range directions {
		s, inForce := s.with("direction", string(d)), p.InForce.Of(d)
		collectTraffic(s, proxy.Pair[listener.Traffic]{Up: p.Up, Down: p.Down}.Of(d), p.Config.Protocol)
		s.gauge("delay_seconds", "Current one-way delay setting.", inForce.Delay.Seconds())
		s.gauge("loss_ratio", "Current loss setting, from 0 to 1.", float64(inForce.Loss))
		s.with("state", config.FormatState(inForce.State)).gauge("state", "Always 1. The label holds the current state setting.", 1)
		for _, r := range p.Rules {
			s.with("rule", r.Name).counter("rule_bytes_total", "Payload bytes delivered under a named rule.", r.Bytes.Of(d))
		}
	}
}

func collectTraffic(s scope, t listener.Traffic, protocol config.Protocol) {
	s.counter("bytes_total", "Payload bytes delivered.", t.Bytes)
	if protocol.HasTCP() {
		s.counter("lost_segments_total", "TCP segments that were delayed to imitate loss and retransmission.", t.LostSegments)
	}
	if !protocol.HasUDP() {
		return
	}
	s.counter("datagrams_total", "Datagrams delivered.", t.Delivered)
	s.gauge("delayed_datagrams", "Datagrams in the delay line.", float64(t.Delayed))
	for reason, n := range t.Drops.All() {
		s.with("reason", reason).counter("dropped_datagrams_total", "Datagrams dropped, by reason.", n)
	}
	for fault, n := range map[string]int64{"duplicate": t.Duplicated, "reorder": t.Reordered, "corrupt": t.Corrupted} {
		s.with("fault", fault).counter("altered_datagrams_total", "Datagrams that were duplicated, reordered or corrupted, by fault.", n)
	}
}

// collectShaped writes the series that proxies and links have in common.
func collectShaped(s scope, shaped proxy.Shaped) {
	overrides := len(shaped.Overrides)
	for _, r := range shaped.Rules {
		overrides += len(r.Overrides)
		s.with("rule", r.Name).boolean("rule_due", "Whether a named rule's time conditions currently hold.", r.Due)
	}
	s.gauge("overrides", "Keys that are overridden through the admin API.", float64(overrides))
	for _, d := range directions {
		s, usage := s.with("direction", string(d)), shaped.Usage.Of(d)
		s.gauge("queued_bytes", "Bytes of the datagrams in the queue.", float64(usage.QueuedBytes))
		s.gauge("queued_datagrams", "Datagrams in the queue.", float64(usage.QueuedDatagrams))
		s.gauge("waiting_connections", "TCP connections that are throttled and waiting for tokens.", float64(usage.WaitingStreams))
		collectWaits(s, usage.Waits)
		if usage.Share > 0 {
			s.gauge("share_bytes_per_second", "This instance's part of a rate limit that the cluster shares.", float64(usage.Share))
		}
		collectLimits(s, shaped.InForce.Of(d))
		for _, r := range shaped.Rules {
			collectLimits(s.with("rule", r.Name).withPrefix(s.prefix+"rule_"), r.InForce.Of(d))
		}
	}
}

// collectLimits writes each limit that is set, labeled with its configuration key.
func collectLimits(s scope, inForce config.Shaping) {
	for key, limit := range map[string]shaper.Rate{
		"rate": inForce.LinkLimits().Limit().Rate, "client_rate": inForce.ClientRate, "connection_rate": inForce.ConnectionRate, "guarantee": inForce.Guarantee,
	} {
		if limit > 0 {
			s.with("key", key).gauge("limit_bytes_per_second", "Current rate limits, by configuration key.", float64(limit))
		}
	}
	for key, limit := range map[string]shaper.PacketRate{"packet_rate": inForce.PacketRate, "client_packet_rate": inForce.ClientPacketRate} {
		if limit > 0 {
			s.with("key", key).gauge("limit_datagrams_per_second", "Current packet rate limits, by configuration key.", float64(limit))
		}
	}
}

// collectWaits writes the histogram of queue waits, whose buckets Prometheus wants cumulative.
func collectWaits(s scope, waits shaper.Waits) {
	buckets, count := make(map[float64]uint64), uint64(0)
	for i, n := range waits.Counts {
		count += uint64(n)
		if i < len(shaper.WaitBounds) {
			buckets[shaper.WaitBounds[i].Seconds()] = count
		}
	}
	description := s.describe("queue_wait_seconds", "Time that each datagram, and each quantum of a TCP connection, waited in the queue.")
	s.out <- prometheus.MustNewConstHistogram(description, count, waits.Seconds, buckets, s.labelValues...)
}
