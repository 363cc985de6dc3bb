package listener

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/shaper"
)

// Traffic counts one direction. Whenever no datagram is in the middle of being
// sent, Offered + Duplicated = Delivered + Queued + Delayed + Drops.Total().
type Traffic struct {
	Bytes int64 // of payload delivered, TCP and UDP together

	// Datagrams.
	Offered, Delivered               int64
	Queued, Delayed                  int64 // now
	Duplicated, Reordered, Corrupted int64
	Drops                            Drops

	LostSegments int64 // of TCP, which came late
}

// Stats are a listener's counters. They move while connections are open.
type Stats struct {
	Up, Down Traffic

	Connections, Flows int // open now

	// TCP connections and UDP flows, since the start.
	Opened  int64
	Cut     int64 // open ones that a fault ended
	Silent  int64 // opened, but left before its turn, or asked a forward proxy for nothing
	Failed  int64 // opened, but the upstream could not be reached
	Evicted int64 // idle flows that gave way at a cap
	Overrun int64 // connections reset for overrunning their queue
	// Unseen are those that began on the one allowance of unseen clients.
	Unseen   int64
	Refusals Refusals
}

// UpstreamStats are about one upstream.
type UpstreamStats struct {
	Address  string
	Failures int64 // of dials, and refused UDP ports
	Failing  bool  // the last dial failed, or its UDP port was refused just now
}

type counters struct {
	up, down                             traffic
	opened, cut, silent, failed, evicted atomic.Int64
	refusals                             [refusalReasons]atomic.Int64
	evictedByHost                        atomic.Int64 // since the last warning
}

// traffic counts what happens to one direction outside of its shaper.
type traffic struct {
	// writing is held for reading from a write until that is counted. Stats waits for it,
	// so it includes all that a peer has received.
	writing sync.RWMutex

	shortOfMemory atomic.Bool // a stream has had to wait for memory, since the last warning

	bytes, datagrams                               atomic.Int64
	early                                          atomic.Int64 // datagrams that wait for a socket
	unshaped                                       atomic.Int64 // datagrams that got no flow
	delayed                                        atomic.Int64
	duplicated, reordered, corrupted, lostSegments atomic.Int64
	drops                                          [dropReasons]atomic.Int64
}

func (t *traffic) delivered(c *DirectionPolicy, bytes int) {
	t.bytes.Add(int64(bytes))
	for _, counter := range c.Counters {
		counter.Add(int64(bytes))
	}
}

// Stats returns the counters. They include all that l's shapers have counted.
func (l *Listener) Stats() Stats {
	c := &l.counters
	up, down := l.fixtures.Up.Stats(), l.fixtures.Down.Stats()
	stats := Stats{
		Up: c.up.with(up), Down: c.down.with(down),
		Opened: c.opened.Load(), Failed: c.failed.Load(), Evicted: c.evicted.Load(),
		Silent: c.silent.Load(), Cut: c.cut.Load(), Overrun: up.Overruns + down.Overruns,
		Unseen: max(up.Unseen, down.Unseen),
	}
	for why := range stats.Refusals {
		stats.Refusals[why] = c.refusals[why].Load()
	}
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	stats.Connections, stats.Flows = l.room.seated-len(l.flows), len(l.flows)
	return stats
}

func (t *traffic) with(shaped shaper.Stats) Traffic {
	t.writing.Lock()
	defer t.writing.Unlock()
	drops := Drops{QueueFull: shaped.Overflowed, OutOfMemory: shaped.OutOfMemory, FlowEnded: shaped.Abandoned}
	for why := range drops {
		drops[why] += t.drops[why].Load()
	}
	return Traffic{
		Bytes:     t.bytes.Load(),
		Offered:   shaped.Offered + t.unshaped.Load() + drops[Kernel],
		Delivered: t.datagrams.Load(),
		Queued:    shaped.Queued + t.early.Load(),
		Delayed:   t.delayed.Load(),
		Drops:     drops,

		Duplicated: t.duplicated.Load(), Reordered: t.reordered.Load(), Corrupted: t.corrupted.Load(),
		LostSegments: t.lostSegments.Load(),
	}
}

// Upstreams returns them in the order of the [Config]. A forward proxy has none.
func (l *Listener) Upstreams() (stats []UpstreamStats) {
	if config := l.config(); !config.forwards() {
		for _, u := range config.upstreams.All() {
			stats = append(stats, UpstreamStats{Address: u.Address, Failures: u.Failures(), Failing: u.Failing()})
		}
	}
	return stats
}
