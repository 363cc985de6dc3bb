package proxy

import "github.com/weir/weir/listener"

// A Snapshot is a server's counters at one time.
type Snapshot struct {
	Proxies map[string]Status // by name
	Memory  int64             // bytes that count against the memory bound now
}

// A Status is one proxy's counters, and what is needed to judge or repeat a run.
type Status struct {
	listener.Stats
	Seed      uint64
	Upstreams []listener.UpstreamStats
	// Destinations are the first 20 that a forward proxy has connected to.
	Destinations []string
}

// Snapshot returns the counters. It still works once the server is closed.
func (s *Server) Snapshot() Snapshot {
	snapshot := Snapshot{Proxies: make(map[string]Status, len(s.proxies)), Memory: s.memory.Used()}
	for name, p := range s.byName {
		snapshot.Proxies[name] = Status{p.listener.Stats(), p.seed, p.listener.Upstreams(), p.listener.Destinations()}
	}
	return snapshot
}
