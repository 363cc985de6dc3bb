package shaper

import (
	"cmp"
	"slices"
	"time"
)

// WaitBounds are the upper bounds of the counts in [Waits].
var WaitBounds = [...]time.Duration{
	0, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second, 5 * time.Second,
}

// Waits is a histogram of the time in the queue, of each datagram and of each
// turn of a stream.
type Waits struct {
	// Counts are by the first of WaitBounds that holds the wait. The last is beyond all.
	Counts  [len(WaitBounds) + 1]int64
	Seconds float64 // in all
}

// Usage is what goes through a shaper or a link.
type Usage struct {
	Bytes int64 // let through
	Waits Waits
	// Over the last second. Rate is what went on to the receivers, and Discarded is
	// what was let through and then did not.
	Rate, Discarded Rate
	MeanWait        time.Duration

	// Share is the rate that it runs at, if its limit is pooled.
	Share Rate

	// What waits now.
	QueuedDatagrams, QueuedBytes, WaitingStreams int
	// Overflowed are the datagrams that were dropped from a full queue.
	Overflowed int64
}

// A tally keeps a node's Usage.
type tally struct {
	usage                            Usage
	bytes                            int64 // which refunds take back
	recent, discarded, waits, waited lastSecond
}

func (t *tally) charge(elapsed time.Duration, size int) {
	t.bytes += int64(size)
	t.recent.add(elapsed, int64(size))
}

func (t *tally) impair(elapsed time.Duration, discarded, duplicated int) {
	t.recent.add(elapsed, int64(duplicated-discarded))
	t.discarded.add(elapsed, int64(discarded))
}

func (t *tally) wait(elapsed, wait time.Duration) {
	i := 0
	t.waits.add(elapsed, 1)
	if wait > 0 {
		i, _ = slices.BinarySearch(WaitBounds[:], wait)
		t.usage.Waits.Seconds += wait.Seconds()
		t.waited.add(elapsed, int64(wait))
	}
	t.usage.Waits.Counts[i]++
}

func (t *tally) read(n *node, now time.Time) Usage {
	u, elapsed, load := &t.usage, now.Sub(n.sched.epoch), n.queue.Load()
	u.Bytes = max(u.Bytes, t.bytes) // a counter never goes back
	u.Rate, u.MeanWait = Rate(t.recent.sum(elapsed)), time.Duration(t.waited.sum(elapsed)/max(1, t.waits.sum(elapsed)))
	u.Discarded = Rate(t.discarded.sum(elapsed))
	u.QueuedDatagrams, u.QueuedBytes, u.WaitingStreams = load.Packets, load.Bytes, n.queue.Len()-load.Packets
	u.Share = 0
	if n.bytes != nil && n.bytes.lease != nil {
		u.Share = Rate(n.bytes.rate)
	}
	return *u
}

// A lastSecond sums what was added in the last second, with no timer.
type lastSecond struct {
	quarters [5]int64 // the newest, which is under way, first
	end      time.Duration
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

func (s *lastSecond) sum(now time.Duration) float64 {
	s.add(now, 0)
	q := &s.quarters
	return max(0, float64(q[0]+q[1]+q[2]+q[3])+float64(q[4])*float64(s.end-now)/float64(quarter))
}

// countBytes notes bytes that a flow is charged for, or with a negative size refunded.
func (l *leaf) countBytes(now time.Time, size int) {
	elapsed := now.Sub(l.sched.epoch)
	l.client.recent.add(elapsed, int64(size))
	l.shaper.tally.charge(elapsed, size)
	if l.shaper.member.link != nil {
		l.shaper.member.link.tally.charge(elapsed, size)
	}
}

// CountImpaired corrects the [Usage] for what happened to the flow's bytes after they
// were let through: some were discarded, and some were sent twice.
func (l *leaf) CountImpaired(discarded, duplicated int) {
	elapsed := l.sched.lock().Sub(l.sched.epoch)
	defer l.sched.mu.Unlock()
	l.client.recent.add(elapsed, int64(duplicated-discarded))
	l.shaper.tally.impair(elapsed, discarded, duplicated)
	if l.shaper.member.link != nil {
		l.shaper.member.link.tally.impair(elapsed, discarded, duplicated)
	}
}

// countWait notes that what came at since goes now.
func (l *leaf) countWait(now time.Time, since time.Duration) {
	elapsed := now.Sub(l.sched.epoch)
	l.shaper.tally.wait(elapsed, elapsed-min(since, elapsed))
	if l.shaper.member.link != nil {
		l.shaper.member.link.tally.wait(elapsed, elapsed-min(since, elapsed))
	}
}

// Usage returns what goes through s.
func (s *Shaper) Usage() Usage {
	now := s.root.sched.lock()
	defer s.root.sched.mu.Unlock()
	s.tally.usage.Overflowed = s.stats.Overflowed
	return s.tally.read(&s.root, now)
}

// Usage returns what goes through l.
func (l *Link) Usage() Usage {
	now := l.sched.lock()
	defer l.sched.mu.Unlock()
	return l.tally.read(&l.node, now)
}

// ClientUsage is what one client has had in the last second.
type ClientUsage struct {
	Client Client
	Rate   Rate
	Flows  int // open now
}

func (c *client) usage(now time.Time) ClientUsage {
	return ClientUsage{c.id, Rate(c.recent.sum(now.Sub(c.sched.epoch))), c.flows}
}

// ClientUsage returns what a client has had.
func (s *Shaper) ClientUsage(id Client) ClientUsage {
	now := s.root.sched.lock()
	defer s.root.sched.mu.Unlock()
	if c := s.clients[id]; c != nil {
		return c.usage(now)
	}
	return ClientUsage{Client: id}
}

// Busiest returns up to n clients with flows or traffic, fastest first.
func (s *Shaper) Busiest(n int) (busiest []ClientUsage) {
	sweep := s.root.sched.beginSweep()
	defer sweep.end()
	for _, c := range s.clients {
		u := c.usage(sweep.now)
		sweep.step()
		if u.Rate == 0 && u.Flows == 0 || len(busiest) == n && (n == 0 || u.Rate <= busiest[n-1].Rate) {
			continue
		}
		i, _ := slices.BinarySearchFunc(busiest, u, func(a, b ClientUsage) int { return cmp.Compare(b.Rate, a.Rate) })
		busiest = slices.Insert(busiest[:min(len(busiest), n-1)], i, u)
	}
	return busiest
}
