package listener

import (
	"sync"

	"github.com/weir/weir/internal/door"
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
	network sock.Network
	memory  *queue.Memory

	// mu guards the room, and each listener's connections and flows.
	mu           sync.Mutex
	descriptors  int  // free
	ports        int  // free, for UDP flows
	room         room // for every listener's flows
	doorkeeper   door.Keeper
	floodedUntil instant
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

// NewAlarm returns an alarm that rings where the host waits for its sockets, for
// [shaper.NewScheduler]. It rings no more once the host is closed.
func (h *Host) NewAlarm(w shaper.Waker) shaper.Alarm { return h.network.NewAlarm(w) }

// Close frees the host, once its listeners are closed.
func (h *Host) Close() { h.network.Close() }
