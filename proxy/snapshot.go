package proxy

import "github.com/weir/weir/listener"

// A Snapshot is a server's counters at one time.
type Snapshot struct {
	Proxies map[string]listener.Stats // by name
	Seeds   map[string]uint64         // likewise, to repeat a run
	Memory  int64                     // bytes that count against the memory bound now
}

// Snapshot returns the counters. It still works once the server is closed.
func (s *Server) Snapshot() Snapshot {
	snapshot := Snapshot{Proxies: make(map[string]listener.Stats, len(s.proxies)), Seeds: make(map[string]uint64), Memory: s.memory.Used()}
	for name, p := range s.byName {
		snapshot.Proxies[name], snapshot.Seeds[name] = p.listener.Stats(), p.seed
	}
	return snapshot
}
