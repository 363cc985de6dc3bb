package listener

import (
	"container/list"
	"sync"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/queue"
)

// FastPaths is a set of the things that Linux does faster.
type FastPaths = sock.FastPaths

// ParseFastPaths reads a comma-separated list of splice, gro, gso, gather and all.
func ParseFastPaths(list string) (FastPaths, error) { return sock.ParseFastPaths(list) }

// A Host is what the listeners of a process share: the pollers, the memory
// bound, and the room that descriptors and local ports allow.
type Host struct {
	network sock.Network
	memory  *queue.Memory

	// mu guards the room, and each listener's connections and flows.
	mu          sync.Mutex
	descriptors int       // free
	ports       int       // free, for UDP flows
	flows       list.List // of every listener's *flow, longest idle first
}

// NewHost returns a host that does without the disabled fast paths. The caller
// must close it.
func NewHost(memory *queue.Memory, disabled FastPaths) (*Host, error) {
	network, err := sock.NewNetwork(disabled, &queue.Share{Of: memory})
	if err != nil {
		return nil, err
	}
	limit := sock.DescriptorLimit()
	// The reserve is for name lookups, dials that race two addresses, and the
	// rest of the program. A quarter of the ports is left to other programs.
	reserve := 16 + limit/32
	return &Host{
		network:     network,
		memory:      memory,
		descriptors: limit - reserve - network.Descriptors(),
		ports:       sock.LocalPorts() * 3 / 4,
	}, nil
}

// Close frees the host, once its listeners are closed.
func (h *Host) Close() { h.network.Close() }

// A seat is what one connection or flow takes of the room.
type seat struct{ descriptors, ports int }

var (
	tcpSeat = seat{descriptors: 2}
	udpSeat = seat{descriptors: 1, ports: 1}
	// A plain HTTP request also has the far end of a private connection, and one
	// to its server.
	forwardSeat = seat{descriptors: 4}
)

func (l *Listener) connectionSeat() seat {
	if l.forward != nil {
		return forwardSeat
	}
	return tcpSeat
}

// takeSeat makes room for a newcomer, if need be by ending the UDP flows that
// have been idle longest. It reports false if there is none, or l is stopping.
func (l *Listener) takeSeat(s seat) bool {
	h := l.host
	for {
		var victim *flow
		h.mu.Lock()
		switch {
		case l.stopping:
		case l.config.MaxConnections > 0 && l.seated >= l.config.MaxConnections:
			victim = longestIdle(&l.idleFlows)
		case h.descriptors < s.descriptors || h.ports < s.ports:
			victim = longestIdle(&h.flows)
		default:
			h.descriptors -= s.descriptors
			h.ports -= s.ports
			l.seated++
			l.active.Add(1)
			h.mu.Unlock()
			return true
		}
		if victim == nil {
			h.mu.Unlock()
			l.counters.refused.Add(1)
			l.reporter.notice(nil)
			return false
		}
		victim.listener.counters.evicted.Add(1)
		victim.unlist()
		h.mu.Unlock()
		victim.free()
	}
}

// leaveSeat is called with the host's lock. The caller then closes its sockets
// and tells l.active.
func (l *Listener) leaveSeat(s seat) {
	l.host.descriptors += s.descriptors
	l.host.ports += s.ports
	l.seated--
}

// longestIdle returns the first of flows that holds no data, or nil.
func longestIdle(flows *list.List) *flow {
	const longestSearch = 64 // so that a flood of newcomers stays cheap
	for range min(flows.Len(), longestSearch) {
		f, _ := flows.Front().Value.(*flow)
		if !f.busy() {
			return f
		}
		f.touch()
	}
	return nil
}
