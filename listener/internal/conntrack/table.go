// Package conntrack is connection tracking. It knows which TCP connections and UDP flows are open,
// holds them to their limits, finds the flow that a datagram belongs to, and ends idle flows.
//
// Each connection or flow takes a [Slot] in its listener's [Table]. A slot counts against three
// limits: its client's, its listener's, and the process's [Budget] of descriptors and local ports.
// At any of those limits, one eviction policy (evict.go) picks an idle UDP flow to end.
// A TCP connection is never evicted.
//
// # Locks
//
// The order is Table.mu, and then either Budget.mu or, through [Flow.Busy], the shaper's lock.
// No two tables are ever locked together. Budget.mu is the only lock that listeners share here,
// and a datagram of an open flow never takes it.
package conntrack

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/shaper"
)

// A Conn is whatever holds a slot: a pending connection, a TCP relay or a UDP flow.
type Conn interface {
	// Refresh makes it resolve its policy again.
	Refresh()
	// Abort ends it at once.
	Abort()
}

// Limits are the settings of a [Table].
type Limits struct {
	// MaxSlots limits connections plus flows. Zero leaves only the process's budget.
	MaxSlots int
	// FlowIdleTimeout is how long a flow lasts without traffic.
	FlowIdleTimeout time.Duration
	// UDPReplies ends a flow once each of its datagrams has had so many replies. Zero never does.
	UDPReplies int
}

// A Table holds the slots of one listener. It is safe for concurrent use.
type Table struct {
	budget   *Budget
	usage    usage // guarded by budget.mu
	recorder *stats.Recorder
	tasks    *sync.WaitGroup

	mu      sync.Mutex
	limits  Limits
	stopped bool // it gives out no more slots
	aborted bool // it has aborted its connections, and takes no more
	all     group
	clients map[shaper.Client]*group // by limit key, for as long as the client has a slot
	conns   map[*Slot]Conn
	flows   map[sock.Peer]*Slot
	expiry  *time.Timer
}

// NewTable returns an empty table, which the caller must close. Each slot counts as a
// task in tasks, until its sockets are closed.
func (b *Budget) NewTable(recorder *stats.Recorder, tasks *sync.WaitGroup) *Table {
	t := &Table{
		budget: b, recorder: recorder, tasks: tasks,
		clients: make(map[shaper.Client]*group), conns: make(map[*Slot]Conn), flows: make(map[sock.Peer]*Slot),
	}
	t.usage.rank.Value = t
	b.addTables(+1)
	return t
}

// SetLimits replaces the limits. A lower MaxSlots ends nothing that is open.
func (t *Table) SetLimits(limits Limits) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.limits = limits
	t.scheduleExpiry()
}

// Len returns the numbers of open TCP connections and UDP flows.
func (t *Table) Len() (connections, flows int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.all.slots - len(t.flows), len(t.flows)
}

// Conns returns all that holds a slot now.
func (t *Table) Conns() []Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	conns := make([]Conn, 0, len(t.conns))
	for _, c := range t.conns {
		conns = append(conns, c)
	}
	return conns
}

// Stop refuses further slots, and shortens the idle timeout so that flows end soon.
func (t *Table) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.scheduleExpiry()
}

// Abort ends every connection and flow of a stopped table, and reports whether there was any.
func (t *Table) Abort() (hadSlots bool) {
	t.mu.Lock()
	t.aborted, hadSlots = true, t.all.slots > 0
	if t.expiry != nil {
		t.expiry.Stop()
	}
	t.mu.Unlock()
	for _, c := range t.Conns() {
		c.Abort()
	}
	return hadSlots
}

// Close takes an empty table out of its budget. It must be called once.
func (t *Table) Close() { t.budget.addTables(-1) }
