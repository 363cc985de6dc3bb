package proxy

import "github.com/weir/weir/listener"

// A Snapshot is a server's counters at one time.
type Snapshot struct {
	Proxies map[string]listener.Stats // by name
	Memory  int64                     // bytes that count against the memory bound now
}

// Snapshot returns the counters. It still works once the server is closed.
func (s *Server) Snapshot() Snapshot {
	snapshot := Snapshot{Proxies: make(map[string]listener.Stats, len(s.proxies)), Memory: s.memory.Used()}
	for name, p := range s.byName {
		snapshot.Proxies[name] = p.listener.Stats()
	}
	return snapshot
}
