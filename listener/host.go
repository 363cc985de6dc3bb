package listener

import (
	"github.com/weir/weir/internal/hostaddr"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
)

// FastPaths is a set of the optimizations that weir uses on Linux.
type FastPaths = sock.FastPaths

// ParseFastPaths reads a comma-separated list of splice, gro, gso, gather and all.
func ParseFastPaths(list string) (FastPaths, error) { return sock.ParseFastPaths(list) }

// A Host is what the listeners of a process share: the pollers, the budget of file
// descriptors and local ports, and the list of weir's own ports.
type Host struct {
	network  sock.Network
	budget   *conntrack.Budget
	ownPorts ownPorts
}

// NewHost returns a host that does not use the disabled fast paths. Data that its sockets
// hold for a slow peer counts against memory. The caller must close the host.
func NewHost(memory *queue.Memory, disabled FastPaths) (*Host, error) {
	network, err := sock.NewNetwork(disabled, &queue.Account{Memory: memory})
	if err != nil {
		return nil, err
	}
	// Some descriptors are kept for name lookups, for dials that race two addresses, and for
	// the rest of the program. A quarter of the local ports is left to other programs.
	limit := sock.DescriptorLimit()
	reserved := 16 + limit/32 + network.Descriptors()
	return &Host{
		network:  network,
		budget:   conntrack.NewBudget(limit-reserved, sock.LocalPorts()*3/4),
		ownPorts: ownPorts{byPort: make(map[uint16][]*hostaddr.Binding)},
	}, nil
}

// NewAlarm returns an alarm for [shaper.NewScheduler] that fires on one of the host's pollers, which
// is cheaper and more exact than a Go timer. It no longer fires once the host is closed.
func (h *Host) NewAlarm(w shaper.Waker) shaper.Alarm { return h.network.NewAlarm(w) }

// Close frees the host. Its listeners must be closed first.
func (h *Host) Close() { h.network.Close() }
