package shaper

import (
	"cmp"
	"slices"
	"time"
)

// Stats count what happened to a shaper's datagrams, streams and clients. For datagrams,
// Offered = Passed + Queued + Overflowed + OutOfMemory + Abandoned.
type Stats struct {
	Offered     int64
	Passed      int64
	Queued      int64
	Overflowed  int64 // dropped because a queue was full
	OutOfMemory int64 // dropped because the scheduler's memory was used up
	Abandoned   int64 // dropped because their flow was closed

	QueuedBytes int64 // the size of the queued datagrams
	Overruns    int64 // streams that failed with ErrOverrun
	Unseen      int64 // flows that started in the overflow bucket, because the table of clients was full
	Clients     int   // clients that have open flows or are still remembered
}

func (s *Stats) dropped() int64 { return s.Overflowed + s.OutOfMemory + s.Abandoned }

// WaitBounds are the inclusive upper bounds of the bins of [Waits].
var WaitBounds = [...]time.Duration{
	0, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second, 5 * time.Second,
}

// Waits is a histogram of queueing delay. It has one sample for each datagram that passed,
// and one for each claim of a stream that was granted.
type Waits struct {
	// Counts has a bin for each of WaitBounds, and a last bin for longer waits. The bins are
	// not cumulative.
	Counts  [len(WaitBounds) + 1]int64
	Seconds float64 // the sum of all waits
}

// Usage describes the traffic through a shaper or a link.
type Usage struct {
	Bytes int64 // all bytes that have passed
	Waits Waits

	// These three fields cover the last second. Rate is the traffic that went on to the
	// receivers. Discarded is the traffic that passed, but was then lost to an impairment.
	Rate, Discarded Rate
	MeanWait        time.Duration

	// Share is this process's part of a pooled rate, or zero if the rate is not pooled.
	Share Rate

	// These three fields describe the data that is waiting now.
	QueuedDatagrams, QueuedBytes, WaitingStreams int
	// Overflowed is the number of datagrams that were dropped because a queue was full.
	Overflowed int64
}

// counters hold the counts of a shaper or a link. [Stats] and [Usage] are two views of
// these counts, completed with the current lengths of the queue and the table of clients.
// A flow's traffic is counted in its shaper, and in the shaper's parent if that is a link.
type counters struct {
	stats Stats // Queued and Clients are not kept here. A link keeps only Overflowed.
	waits Waits

	bytes         int64 // A refund decreases bytes.
	reportedBytes int64 // the highest Usage.Bytes so far, which keeps that counter from decreasing

	recentBytes, recentDiscarded, recentWaits, recentWaitTime lastSecond
}

// countBytes counts bytes that a flow is charged for. A negative size is a refund.
func (l *leaf) countBytes(now time.Time, size int) {
	elapsed := l.sched.elapsed(now)
	l.client.recent.add(elapsed, int64(size))
	for n := &l.shaper.node; n != nil; n = n.parent {
		n.counters.bytes += int64(size)
		n.counters.recentBytes.add(elapsed, int64(size))
	}
}

// CountImpaired corrects the [Usage] for bytes of the flow that were discarded or
// duplicated after they had passed the shaper.
func (l *leaf) CountImpaired(discarded, duplicated int) {
	elapsed := l.sched.elapsed(l.sched.lock())
	defer l.sched.mu.Unlock()
	l.client.recent.add(elapsed, int64(duplicated-discarded))
	for n := &l.shaper.node; n != nil; n = n.parent {
		n.counters.recentBytes.add(elapsed, int64(duplicated-discarded))
		n.counters.recentDiscarded.add(elapsed, int64(discarded))
	}
}

// countWait counts the queueing delay of an item that passes now. queuedAt is never for an
// item that was not queued.
func (l *leaf) countWait(now time.Time, queuedAt time.Duration) {
	elapsed := l.sched.elapsed(now)
	wait := elapsed - min(queuedAt, elapsed)
	for n := &l.shaper.node; n != nil; n = n.parent {
		bin := 0
		if wait > 0 {
			bin, _ = slices.BinarySearch(WaitBounds[:], wait)
			n.counters.waits.Seconds += wait.Seconds()
			n.counters.recentWaitTime.add(elapsed, int64(wait))
		}
		n.counters.waits.Counts[bin]++
		n.counters.recentWaits.add(elapsed, 1)
	}
}

// Stats returns a consistent snapshot of the shaper's counts.
func (s *Shaper) Stats() Stats {
	s.sched.mu.Lock()
	defer s.sched.mu.Unlock()
	stats := s.counters.stats
	stats.Queued, stats.Clients = int64(s.queue.Load().Packets), len(s.clients.Entries)
	return stats
}

// Usage returns the traffic through the shaper.
func (s *Shaper) Usage() Usage { return s.usage() }

// Usage returns the traffic through the link.
func (l *Link) Usage() Usage { return l.usage() }

// usage locks the scheduler, and returns the Usage of a shaper's or a link's node.
func (n *node) usage() Usage {
	elapsed := n.sched.elapsed(n.sched.lock())
	defer n.sched.mu.Unlock()
	c, load := n.counters, n.queue.Load()
	c.reportedBytes = max(c.reportedBytes, c.bytes)
	u := Usage{
		Bytes: c.reportedBytes, Waits: c.waits, Overflowed: c.stats.Overflowed,
		Rate: Rate(c.recentBytes.sum(elapsed)), Discarded: Rate(c.recentDiscarded.sum(elapsed)),
		MeanWait:        time.Duration(c.recentWaitTime.sum(elapsed) / max(1, c.recentWaits.sum(elapsed))),
		QueuedDatagrams: load.Packets, QueuedBytes: load.Bytes, WaitingStreams: n.queue.Len() - load.Packets,
	}
	if n.lease() != nil {
		u.Share = Rate(n.byteBucket.rate)
	}
	return u
}

// ClientUsage describes the traffic of one client.
type ClientUsage struct {
	Client Client
	Rate   Rate // over the last second
	Flows  int  // the number of open flows
}

func (c *client) clientUsage(now time.Time) ClientUsage {
	return ClientUsage{c.id(), Rate(c.recent.sum(c.sched.elapsed(now))), c.flows}
}

// ClientUsage returns the traffic of the given client.
func (s *Shaper) ClientUsage(id Client) ClientUsage {
	now := s.sched.lock()
	defer s.sched.mu.Unlock()
	if c := s.findClient(id); c != nil {
		return c.clientUsage(now)
	}
	return ClientUsage{Client: id}
}

// Busiest returns up to n clients that have open flows or recent traffic, fastest first.
func (s *Shaper) Busiest(n int) (busiest []ClientUsage) {
	sweep := s.sched.beginSweep()
	defer sweep.end()
	for _, entry := range s.clients.Entries {
		u := entry.Value.clientUsage(sweep.now)
		sweep.step()
		inactive := u.Rate == 0 && u.Flows == 0
		tooSlow := len(busiest) == n && (n == 0 || u.Rate <= busiest[n-1].Rate)
		if inactive || tooSlow {
			continue
		}
		i, _ := slices.BinarySearchFunc(busiest, u, func(a, b ClientUsage) int { return cmp.Compare(b.Rate, a.Rate) })
		busiest = slices.Insert(busiest[:min(len(busiest), n-1)], i, u)
	}
	return busiest
}

// A lastSecond is a sliding-window counter over the last second. It needs no timer.
type lastSecond struct {
	quarters [5]int64      // the sum for each quarter of a second, starting with the current quarter
	end      time.Duration // when the current quarter ends
}

const quarter = time.Second / 4

func (s *lastSecond) add(now time.Duration, n int64) {
	if now >= s.end {
		passed := min((now-s.end)/quarter+1, time.Duration(len(s.quarters)))
		copy(s.quarters[passed:], s.quarters[:])
		clear(s.quarters[:passed])
		s.end = now - now%quarter + quarter
	}
	s.quarters[0] += n
}

// sum returns the total of the second before now. The oldest quarter counts in proportion
// to its overlap with that second.
func (s *lastSecond) sum(now time.Duration) float64 {
	s.add(now, 0)
	q := &s.quarters
	return max(0, float64(q[0]+q[1]+q[2]+q[3])+float64(q[4])*float64(s.end-now)/float64(quarter))
}
