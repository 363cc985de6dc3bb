package toxiproxy

import (
	"maps"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxSeries bounds the memory for the counters of stopped proxies. When there are more series
// than this, all of them are forgotten.
const maxSeries = 100_000

var (
	labels   = []string{"direction", "listener", "proxy", "upstream"}
	received = prometheus.NewDesc("toxiproxy_proxy_received_bytes_total", "Bytes received from the sender.", labels, nil)
	sent     = prometheus.NewDesc("toxiproxy_proxy_sent_bytes_total", "Bytes delivered to the receiver.", labels, nil)
)

// A series identifies one counter by its metric and its label values.
type series struct {
	desc   *prometheus.Desc
	labels [4]string
}

type counters map[series]int64

func (c counters) add(more counters) {
	if len(c) > maxSeries {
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
	all := maps.Clone(s.stopped)
	all.add(s.countersExcept(nil))
	s.mu.Unlock()
	for series, n := range all {
		out <- prometheus.MustNewConstMetric(series.desc, prometheus.CounterValue, float64(n), series.labels[:]...)
	}
}

// countersExcept returns the byte counters of all running proxies but the excluded ones. The
// caller holds s.mu.
func (s *Server) countersExcept(excluded map[string]apiProxy) counters {
	c := make(counters)
	if !s.options.ProxyMetrics {
		return c
	}
	for name, status := range s.weir.Snapshot().Proxies {
		if p := s.proxies[name]; !excluded[name].Enabled {
			up, down := [...]string{"upstream", p.Listen, name, p.Upstream}, [...]string{"downstream", p.Listen, name, p.Upstream}
			c[series{received, up}], c[series{sent, up}] = status.Usage.Up.Bytes, status.Up.Bytes
			c[series{received, down}], c[series{sent, down}] = status.Usage.Down.Bytes, status.Down.Bytes
		}
	}
	return c
}
