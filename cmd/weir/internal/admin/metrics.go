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

// A collector reads a snapshot for each scrape, so the data path does nothing for it.
type collector struct{ *Service }

// Describe sends nothing, which lets the series come and go with the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

// A scope writes series that have some labels in common.
type scope struct {
	out           chan<- prometheus.Metric
	known         map[string]*prometheus.Desc
	prefix        string
	names, values []string
}

func (s scope) with(name, value string) scope {
	s.names, s.values = append(slices.Clip(s.names), name), append(slices.Clip(s.values), strings.ToValidUTF8(value, "?"))
	return s
}

func (s scope) under(prefix string) scope {
	s.prefix = prefix
	return s
}

func (s scope) describe(name, help string) *prometheus.Desc {
	if name = s.prefix + name; s.known[name] == nil {
		s.known[name] = prometheus.NewDesc(name, help, s.names, nil)
	}
	return s.known[name]
}

func (s scope) counter(name, help string, value int64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(value), s.values...)
}

func (s scope) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value, s.values...)
}

func (s scope) flag(name, help string, holds bool) {
	if holds {
		s.gauge(name, help, 1)
	} else {
		s.gauge(name, help, 0)
	}
}

var directions = [...]config.Direction{config.Up, config.Down}

func (c collector) Collect(out chan<- prometheus.Metric) {
	all := scope{out: out, known: make(map[string]*prometheus.Desc), prefix: "weir_"}
	now, reloads := c.Snapshot(), c.reloads.Load()
	all.with("version", c.options.Version).gauge("build_info", "Always 1, with the version.", 1)
	all.flag("config_last_reload_successful", "Whether the last reload succeeded.", reloads.OK)
	all.gauge("config_last_reload_timestamp_seconds", "When it was tried.", float64(reloads.Time.UnixMilli())/1000)
	all.with("result", "success").counter("config_reloads_total", "Reloads, by result.", reloads.Succeeded)
	all.with("result", "failure").counter("config_reloads_total", "Reloads, by result.", reloads.Failed)
	all.gauge("memory_bytes", "Queued and delayed data.", float64(now.Memory))
	all.gauge("memory_limit_bytes", "The bound on that.", float64(now.MemoryLimit))
	all.gauge("draining_connections", "Connections and flows of proxies that were removed.", float64(now.Draining))
	all.counter("dropped_log_lines_total", "Log lines that were dropped because the log was not read fast enough.", c.DroppedLogLines())
	if c := now.Cluster; c != nil {
		all.flag("cluster_connected", "Whether Redis answers.", c.Connected)
		all.gauge("cluster_instances", "The instances that this one last knew.", float64(c.Instances))
		all.gauge("cluster_buckets", "Shared buckets in use.", float64(c.Buckets))
		all.gauge("cluster_disagreements", "Limits that another instance has set lower.", float64(len(c.Lower)))
		all.counter("cluster_failures_total", "Calls to Redis that failed.", c.Failures)
	}

	for name, p := range now.Proxies {
		collectProxy(all.with("proxy", name), p)
	}
	for name, l := range now.Links {
		s := all.with("link", name).under("weir_link_")
		collectShaped(s, l.Shaped)
		for _, d := range directions {
			s, usage := s.with("direction", string(d)), l.Usage.Of(d)
			s.counter("bytes_total", "Payload let through.", usage.Bytes)
			s.counter("dropped_datagrams_total", "Datagrams of its proxies that a full queue dropped.", usage.Overflowed)
		}
	}
}

func collectProxy(s scope, p proxy.Status) {
	collectShaped(s, p.Shaped)
	s.flag("port_failing", "Whether its port could not be opened again after a refusal.", p.PortError != nil)
	const open = "TCP connections and UDP flows that are open."
	s.with("protocol", "tcp").gauge("connections", open, float64(p.Connections))
	s.with("protocol", "udp").gauge("connections", open, float64(p.Flows))
	s.counter("connections_opened_total", "Connections and flows that were let in.", p.Opened)
	s.counter("connections_failed_total", "Those that reached no upstream.", p.Failed)
	s.counter("connections_unseen_total", "Those that began on the one allowance of unseen clients.", p.Unseen)
	for reason, n := range map[string]int64{"fault": p.Cut, "overrun": p.Overrun, "evicted": p.Evicted} {
		s.with("reason", reason).counter("connections_cut_total", "Those that weir ended, by reason.", n)
	}
	for reason, n := range p.Refusals.All() {
		s.with("reason", reason).counter("connections_refused_total", "Connections and flows that were turned away, by reason.", n)
	}
	for _, u := range p.Upstreams {
		s.with("upstream", u.Address).counter("upstream_dial_failures_total", "Failed dials, and refused UDP ports.", u.Failures)
		s.with("upstream", u.Address).flag("upstream_failing", "Whether the last try failed.", u.Failing)
	}
	for _, d := range directions {
		s, inForce := s.with("direction", string(d)), p.InForce.Of(d)
		collectTraffic(s, proxy.Pair[listener.Traffic]{Up: p.Up, Down: p.Down}.Of(d), p.Config.Protocol)
		s.gauge("delay_seconds", "The delay in force.", inForce.Delay.Seconds())
		s.gauge("loss_ratio", "The loss in force.", float64(inForce.Loss))
		s.with("state", config.FormatState(inForce.State)).gauge("state", "Always 1, with the state in force.", 1)
		for _, r := range p.Rules {
			s.with("rule", r.Name).counter("rule_bytes_total", "Payload delivered under a named rule.", r.Bytes.Of(d))
		}
	}
}

func collectTraffic(s scope, t listener.Traffic, protocol config.Protocol) {
	s.counter("bytes_total", "Payload delivered.", t.Bytes)
	if protocol.HasTCP() {
		s.counter("lost_segments_total", "TCP segments that loss made late.", t.LostSegments)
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
		s.with("fault", fault).counter("altered_datagrams_total", "Datagrams that met a fault and still went on.", n)
	}
}

func collectShaped(s scope, shaped proxy.Shaped) {
	overrides := len(shaped.Overrides)
	for _, r := range shaped.Rules {
		overrides += len(r.Overrides)
		s.with("rule", r.Name).flag("rule_due", "Whether a named rule's conditions on time hold.", r.Due)
	}
	s.gauge("overrides", "Keys that differ from the file.", float64(overrides))
	for _, d := range directions {
		s, usage := s.with("direction", string(d)), shaped.Usage.Of(d)
		s.gauge("queued_bytes", "Bytes of the datagrams in the queue.", float64(usage.QueuedBytes))
		s.gauge("queued_datagrams", "Datagrams in the queue.", float64(usage.QueuedDatagrams))
		s.gauge("waiting_connections", "TCP connections that wait for tokens.", float64(usage.WaitingStreams))
		collectWaits(s, usage.Waits)
		if usage.Share > 0 {
			s.gauge("share_bytes_per_second", "This instance's part of a clustered rate.", float64(usage.Share))
		}
		collectLimits(s, shaped.InForce.Of(d))
		for _, r := range shaped.Rules {
			collectLimits(s.with("rule", r.Name).under(s.prefix+"rule_"), r.InForce.Of(d))
		}
	}
}

// collectLimits writes those that are set, by their keys.
func collectLimits(s scope, inForce config.Shaping) {
	for key, limit := range map[string]shaper.Rate{
		"rate": inForce.LinkLimits().Limit().Rate, "client_rate": inForce.ClientRate, "connection_rate": inForce.ConnectionRate, "guarantee": inForce.Guarantee,
	} {
		if limit > 0 {
			s.with("key", key).gauge("limit_bytes_per_second", "The limits in force.", float64(limit))
		}
	}
	for key, limit := range map[string]shaper.PacketRate{"packet_rate": inForce.PacketRate, "client_packet_rate": inForce.ClientPacketRate} {
		if limit > 0 {
			s.with("key", key).gauge("limit_datagrams_per_second", "The limits on datagrams in force.", float64(limit))
		}
	}
}

func collectWaits(s scope, waits shaper.Waits) {
	buckets, count := make(map[float64]uint64), uint64(0)
	for i, n := range waits.Counts {
		count += uint64(n)
		if i < len(shaper.WaitBounds) {
			buckets[shaper.WaitBounds[i].Seconds()] = count
		}
	}
	description := s.describe("queue_wait_seconds", "The time in the queue, of each datagram and of each turn of a connection.")
	s.out <- prometheus.MustNewConstHistogram(description, count, waits.Seconds, buckets, s.values...)
}
