package listener

import (
	"fmt"
	"sync"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/internal/hostaddr"
	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
)

// FastPaths is a set of the things that Linux does faster.
type FastPaths = sock.FastPaths

// ParseFastPaths reads a comma-separated list of splice, gro, gso, gather and all.
func ParseFastPaths(list string) (FastPaths, error) { return sock.ParseFastPaths(list) }

// A Host is what the listeners of a process share: the pollers, the memory
// bound, and the room that descriptors and local ports allow.
type Host struct {
	network  sock.Network
	memory   *queue.Memory
	ownPorts ownPorts

	// mu guards the room, and each listener's connections and flows.
	mu           sync.Mutex
	descriptors  int // free
	capacity     int // the descriptors that connections and flows have together
	listeners    int
	ports        int                     // free, for UDP flows
	byFlows      minheap.Heap[*Listener] // the listener with the most flows first
	doorkeeper   doorkeeper.Filter
	floodedUntil instant
}

// NewHost returns a host that does without the disabled fast paths. The caller
// must close it.
func NewHost(memory *queue.Memory, disabled FastPaths) (*Host, error) {
	network, err := sock.NewNetwork(disabled, &queue.Account{Memory: memory})
	if err != nil {
		return nil, err
	}
	limit := sock.DescriptorLimit()
	// The reserve is for name lookups, dials that race two addresses, and the
	// rest of the program. A quarter of the ports is left to other programs.
	reserve := 16 + limit/32
	capacity := limit - reserve - network.Descriptors()
	return &Host{
		ownPorts:    ownPorts{byPort: make(map[uint16][]*hostaddr.Binding)},
		capacity:    capacity,
		network:     network,
		memory:      memory,
		descriptors: capacity,
		ports:       sock.LocalPorts() * 3 / 4,
	}, nil
}

// NewAlarm returns an alarm that rings where the host waits for its sockets, for
// [shaper.NewScheduler]. It rings no more once the host is closed.
func (h *Host) NewAlarm(w shaper.Waker) shaper.Alarm { return h.network.NewAlarm(w) }

// Close frees the host, once its listeners are closed.
func (h *Host) Close() { h.network.Close() }

// countPortSockets takes the descriptors of n more listening sockets from the capacity.
func (h *Host) countPortSockets(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.capacity -= n
	h.descriptors -= n
}

// checkCapacity fails if n more listening sockets would leave no room for a connection.
func (h *Host) checkCapacity(n int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if n > 0 && h.capacity-n < tcpCost.descriptors {
		return fmt.Errorf("these ports leave no room for connections under the limit of %d open files: raise it, with ulimit -n or LimitNOFILE", sock.DescriptorLimit())
	}
	return nil
}

// rank keeps l's place among the listeners with flows. It needs the host's lock.
func (l *Listener) rank() {
	if len(l.flows) == 0 {
		l.host.byFlows.Remove(&l.byFlows)
	} else {
		l.host.byFlows.Put(&l.byFlows, -int64(len(l.flows)))
	}
}
