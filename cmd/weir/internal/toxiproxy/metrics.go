package toxiproxy

import (
	"maps"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxPast bounds the series of proxies that have stopped. Beyond it they are forgotten.
const maxPast = 100_000

var (
	labels   = []string{"direction", "listener", "proxy", "upstream"}
	received = prometheus.NewDesc("toxiproxy_proxy_received_bytes_total", "Bytes taken from the sender.", labels, nil)
	sent     = prometheus.NewDesc("toxiproxy_proxy_sent_bytes_total", "Bytes delivered to the receiver.", labels, nil)
)

type (
	series struct {
		of     *prometheus.Desc
		labels [4]string
	}
	counts map[series]int64
)

func (c counts) add(more counts) {
	if len(c) > maxPast {
		clear(c)
	}
	for s, n := range more {
		c[s] += n
	}
}

func (s *Server) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	if s.options.ProxyMetrics {
		registry.MustRegister(prometheus.CollectorFunc(s.collect))
	}
	if s.options.RuntimeMetrics {
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewBuildInfoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{Registry: registry})
}

func (s *Server) collect(out chan<- prometheus.Metric) {
	s.mu.Lock()
	all := maps.Clone(s.past)
	all.add(s.countStopping(nil))
	s.mu.Unlock()
	for series, n := range all {
		out <- prometheus.MustNewConstMetric(series.of, prometheus.CounterValue, float64(n), series.labels[:]...)
	}
}

// countStopping returns the counts of the running proxies that are not staying.
func (s *Server) countStopping(staying map[string]Proxy) counts {
	c := make(counts)
	if !s.options.ProxyMetrics {
		return c
	}
	for name, now := range s.weir.Snapshot().Proxies {
		if p := s.proxies[name]; !staying[name].Enabled {
			up, down := [...]string{"upstream", p.Listen, name, p.Upstream}, [...]string{"downstream", p.Listen, name, p.Upstream}
			c[series{received, up}], c[series{sent, up}] = now.Usage.Up.Bytes, now.Up.Bytes
			c[series{received, down}], c[series{sent, down}] = now.Usage.Down.Bytes, now.Down.Bytes
		}
	}
	return c
}
