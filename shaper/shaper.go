// Package shaper limits the rate of streams and datagrams, and shares it
// fairly among them.
//
//	down := shaper.New(shaper.Settings{Rate: 100 * shaper.Mbit, ClientRate: 20 * shaper.Mbit})
//	http.Serve(shaper.NewListener(listener, nil, down), handler)
//
// A [Shaper] is one direction of a line. Its flows are grouped by client, and
// a flow, a client and the whole may each have a token bucket. Several shapers may
// share a [Link], which has one too. Data that every bucket above it can pay for
// goes at once. The rest waits in a bounded FIFO, which a timer drains.
//
// [NewConn], [NewListener], [Shaper.Reader] and [Shaper.Writer] block as their
// kind does. [Stream] and [Flow] are the calls beneath them, which never wait.
//
// # The promise
//
// From any moment when a bucket is idle, it passes at most
//
//	burst + rate × time + one datagram or 1500 bytes.
//
// A bucket is idle when nothing is queued below it, and what it last released
// has had its time on the wire. Any other span may add one slice, and up to
// 100 ms that a late timer still owes to those who waited.
package shaper

import (
	"container/list"
	"math"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/queue"
)

// A Shaper holds one set of limits over all of its flows. It is safe for
// concurrent use.
type Shaper struct {
	root     node
	member   membership
	settings Settings
	class    *Class // of the settings, and of flows that have no other

	clients map[Client]*client
	absent  list.List // of *client without flows, longest absent first
	door    doorkeeper.Filter
	leaves  list.List // of *leaf
	claims  int       // streams that wait
	stats   Stats
	tally   tally
	memory  queue.Account // of all its flows
}

// A level is what the nodes at one depth of the tree have in common.
type level struct {
	Limit
	Pooled
	whole  bool // it is a shaper's or a link's own
	rules  queue.Rules
	paused bool
}

// Stats are a shaper's counters. For datagrams,
// Offered = Passed + Queued + Overflowed + OutOfMemory + Abandoned.
type Stats struct {
	Offered     int64
	Passed      int64
	Queued      int64
	Overflowed  int64 // dropped from a full queue
	OutOfMemory int64 // dropped at the scheduler's memory bound
	Abandoned   int64 // dropped with a closed flow

	QueuedBytes int64 // of the queued datagrams
	Overruns    int64 // streams that failed with ErrOverrun
	Unseen      int64 // flows that began on the allowance of unseen clients
	Clients     int   // those with flows, and those remembered
}

// New returns a shaper on its link's scheduler, or else with one of its own.
func New(settings Settings) *Shaper {
	if settings.Link != nil {
		return settings.Link.sched.New(settings)
	}
	return ownScheduler().New(settings)
}

func ownScheduler() *Scheduler { return NewScheduler(queue.NewMemory(DefaultMemory), nil) }

// New returns a shaper that s drains.
func (s *Scheduler) New(settings Settings) *Shaper {
	shaper := &Shaper{clients: make(map[Client]*client)}
	shaper.root.sched, shaper.member.root = s, &shaper.root
	shaper.root.queue.Init(&shaper.root, nil, queue.Streams)
	shaper.Set(settings)
	return shaper
}

// Set replaces the settings, for open flows too. Buckets keep their tokens or
// their debt, and queues keep what fits the new bounds. Set waits for no flow.
func (s *Shaper) Set(settings Settings) {
	sweep := s.root.sched.beginSweep()
	defer sweep.end()
	if s.class != nil && settings == s.settings {
		return
	}
	s.settings, s.class = settings, NewClass(settings)
	s.root.settleBefore(sweep.now, &s.class.total)
	s.member.set(sweep.now, settings.Link, settings.Guarantee)
	s.root.set(sweep.now, &s.class.total)
	for l := range s.eachLeaf {
		if l.class == nil {
			l.follow(sweep.now)
		} else {
			l.police()
		}
		sweep.step()
	}
	for _, c := range s.clients {
		if c.class == nil && c.level != &s.class.client {
			c.set(sweep.now, &s.class.client)
		}
		sweep.step()
	}
	s.root.root().serve(sweep.now)
	for l := range s.eachLeaf {
		l.trim()
		sweep.step()
	}
}

// Settings returns the settings in force.
func (s *Shaper) Settings() Settings {
	s.root.sched.mu.Lock()
	defer s.root.sched.mu.Unlock()
	return s.settings
}

// Stats returns the counters, all from one instant.
func (s *Shaper) Stats() Stats {
	s.root.sched.mu.Lock()
	defer s.root.sched.mu.Unlock()
	stats := s.stats
	stats.Clients = len(s.clients)
	return stats
}

// A Class is settings for some of a shaper's flows, in place of its own. What
// holds for all flows together stays the shaper's: Rate, Trace, PacketRate, the
// link's keys, and Sharing, which must be the same. A class is immutable.
type Class struct {
	total, client, connection level
	resets, limited           bool // with both, or on a link, streams can overrun
}

// WithClientsOf returns c with other's limits for each client.
func (c *Class) WithClientsOf(other *Class) *Class {
	mixed := *c
	mixed.client = other.client
	return &mixed
}

// NewClass returns the class of s.
func NewClass(s Settings) *Class {
	limits := s.Levels()
	rules := queue.Rules{Sharing: s.Sharing}
	if s.Overflow == DropOldest {
		rules.Overflow = queue.DropOldest
	}
	narrowest := math.Inf(1)
	// Each level inherits what is scarce from those above it.
	next := func(l Limit) level {
		rules.Bound = l.Queue
		if l.Queue.Packets < math.MaxInt {
			rules.PacketLength = quantum
		}
		if l.Rate > 0 {
			narrowest = min(narrowest, float64(l.Rate))
			rules.Slack = during(slack, narrowest)
		} else if l.PacketRate > 0 {
			rules.Slack = max(rules.Slack, quantum)
		}
		return level{Limit: l, rules: rules}
	}
	c := &Class{total: next(limits.Total), client: next(limits.Client), connection: next(limits.Connection)}
	c.total.Pooled, c.total.whole, c.client.Pooled = s.Pooled, true, s.Pooled
	c.connection.paused = s.Paused
	c.total.rules.Weight, c.total.rules.Reserve = s.Weight, float64(s.Guarantee)
	c.resets, c.limited = s.Overflow == Reset, !math.IsInf(narrowest, 1)
	return c
}
