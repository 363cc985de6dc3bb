package listener

import (
	"iter"
	"log/slog"

	"github.com/weir/weir/listener/internal/stats"
)

type (
	// Stats are a listener's counters.
	Stats = stats.Stats
	// Traffic is the part of [Stats] that counts one direction.
	Traffic = stats.Traffic
	// Drops counts dropped datagrams, indexed by the reasons below.
	Drops = stats.Drops
	// Refusals counts refused connections and flows, indexed by the reasons below.
	Refusals = stats.Refusals
)

// The reasons why a datagram is dropped.
const (
	QueueFull     = stats.QueueFull     // a shaper's queue overflowed
	OutOfMemory   = stats.OutOfMemory   // its flow had used up its share of the memory
	FlowRefused   = stats.FlowRefused   // its flow was refused, other than by an outage
	FlowEnded     = stats.FlowEnded     // its flow ended, or never reached the upstream
	Undeliverable = stats.Undeliverable // the system would not send it
	Kernel        = stats.Kernel        // the socket's receive buffer was full; a GSO batch may count as one
	Lost          = stats.Lost          // dropped by the configured loss
	Outage        = stats.Outage        // dropped by a configured outage
)

// The reasons why a connection or flow is refused.
const (
	Denied      = stats.Denied      // the policy denies its address
	InOutage    = stats.InOutage    // a configured outage resets it
	BadHeader   = stats.BadHeader   // it had to send a PROXY header, and sent no valid one
	ClientFull  = stats.ClientFull  // its client is at its connection limit
	Full        = stats.Full        // the listener or the process is at its connection limit
	Unseen      = stats.Unseen      // the table is full, and a first-time address may not evict a flow
	NotAdmitted = stats.NotAdmitted // the Admitter rejected it
	Stopping    = stats.Stopping    // the listener has stopped
	Loop        = stats.Loop        // its datagram went round a loop of proxies until its hop limit ran out
	BadRequest  = stats.BadRequest  // it sent a forward proxy a request that weir does not support
	Forbidden   = stats.Forbidden   // it asked a forward proxy for a destination that it may not reach
)

// Attrs returns a log attribute for each count that is not zero, given the result of All on [Drops] or [Refusals].
func Attrs(counts iter.Seq2[string, int64]) []slog.Attr { return stats.Attrs(counts) }

// Stats returns the counters, which include those of the listener's shapers.
func (l *Listener) Stats() Stats {
	s := l.env.Stats.Snapshot()
	s.Connections, s.Flows = l.table.Len()
	return s
}

// UpstreamStats describe the health of one upstream.
type UpstreamStats struct {
	Address  string `json:"address"`
	Failures int64  `json:"failures"` // failed dials, plus refused UDP flows
	Failing  bool   `json:"failing"`  // the last dial failed, or a flow was refused in the last few seconds
}

// Upstreams returns the health of each upstream, in the order of the [Config]. A forward proxy has none.
func (l *Listener) Upstreams() (all []UpstreamStats) {
	if s := l.settings.Load(); !s.forwards {
		for _, u := range s.relay.Upstreams.All() {
			all = append(all, UpstreamStats{Address: u.Address, Failures: u.Failures(), Failing: u.Failing()})
		}
	}
	return all
}
