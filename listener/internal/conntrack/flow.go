package conntrack

import (
	"container/list"
	"time"

	"github.com/weir/weir/internal/sock"
)

// This file is the flow table: it finds a datagram's flow, keeps flows in order of
// their last use, and ends those that are idle.

const (
	// longestExchange is how long a request and its replies, such as a DNS query, may take.
	longestExchange = time.Second
	// stoppedIdleTimeout replaces the idle timeout once the table has stopped. UDP has no
	// close, so a pause of this length is taken for the end of a flow.
	stoppedIdleTimeout = 500 * time.Millisecond
)

// A Flow is the UDP datagrams between one client port and the upstream.
type Flow interface {
	Conn
	// Offer takes datagrams from the client.
	Offer(datagrams [][]byte)
	// Busy reports whether the flow holds datagrams. A busy flow is never idle.
	Busy() bool
	// Answered reports whether the upstream has ever replied.
	Answered() bool
	// Close frees the flow's socket and datagrams. It is called once, after its slot is freed.
	Close()
}

// flowState is what a table knows about one flow. Table.mu guards it.
type flowState struct {
	Flow
	peer           sock.Peer
	began, lastUse time.Time
	// longLived marks a flow that is more than one exchange: its client has sent after
	// a reply, or it has carried traffic after longestExchange.
	longLived bool
	elements  [2]*list.Element // in the LRU lists of its table and of its client

	countsReplies bool // it began while Limits.UDPReplies was set
	repliesOwed   int
}

// AttachFlow is like [Slot.Attach], and also makes f the flow for a peer's datagrams, of which it is about to get n.
func (s *Slot) AttachFlow(f Flow, peer sock.Peer, n int) bool {
	t, now := s.table, time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	s.flow = &flowState{
		Flow: f, peer: peer, began: now, lastUse: now,
		countsReplies: t.limits.UDPReplies > 0, repliesOwed: n * t.limits.UDPReplies,
	}
	t.conns[s], t.flows[peer] = f, s
	s.enterLists()
	if len(t.flows) == 1 {
		t.scheduleExpiry()
	}
	return !t.aborted
}

// Lookup returns the flow of a peer that has just sent n datagrams, or nil if it has none.
func (t *Table) Lookup(peer sock.Peer, n int) Flow {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.flows[peer]
	if s == nil {
		return nil
	}
	s.noteTraffic(s.flow.Answered())
	s.flow.repliesOwed += n * t.limits.UDPReplies
	return s.flow.Flow
}

// Touch restarts the flow's idle timeout.
func (s *Slot) Touch() {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.touch()
}

// Replied notes that n replies have passed the shaper. It ends the flow if no more are
// expected and all have been sent.
func (s *Slot) Replied(n int) {
	t, f := s.table, s.flow
	t.mu.Lock()
	s.noteTraffic(false)
	f.repliesOwed -= n
	ended := f.countsReplies && t.limits.UDPReplies > 0 && f.repliesOwed <= 0 && !f.Busy() && s.remove()
	t.mu.Unlock()
	if ended {
		s.closeFlow()
	}
}

// closeFlow follows the removal of a flow's slot. It must be called without table.mu.
func (s *Slot) closeFlow() {
	s.flow.Close()
	s.table.tasks.Done()
}

// The functions from here to scheduleExpiry need table.mu.

func (s *Slot) noteTraffic(afterReply bool) {
	s.touch()
	if f := s.flow; !f.longLived && !s.released && (afterReply || f.lastUse.Sub(f.began) >= longestExchange) {
		s.leaveLists()
		f.longLived = true
		s.enterLists()
	}
}

func (s *Slot) touch() {
	if !s.released {
		s.flow.lastUse = time.Now()
		for i, l := range s.lists() {
			l.MoveToBack(s.flow.elements[i])
		}
	}
}

func (s *Slot) lists() [2]*list.List {
	if s.flow.longLived {
		return [...]*list.List{&s.table.all.longLived, &s.client.longLived}
	}
	return [...]*list.List{&s.table.all.shortLived, &s.client.shortLived}
}

func (s *Slot) enterLists() {
	for i, l := range s.lists() {
		s.flow.elements[i] = l.PushBack(s)
	}
}

func (s *Slot) leaveLists() {
	for i, l := range s.lists() {
		l.Remove(s.flow.elements[i])
	}
}

func (t *Table) idleTimeout() time.Duration {
	if t.stopped {
		return min(t.limits.FlowIdleTimeout, stoppedIdleTimeout)
	}
	return t.limits.FlowIdleTimeout
}

// scheduleExpiry sets the table's one timer, for the least recently used flow.
func (t *Table) scheduleExpiry() {
	s := t.all.leastRecent()
	if s == nil {
		return
	}
	// With a little slack, flows that went idle close together expire on one wake-up.
	timeout := t.idleTimeout()
	wait := timeout - time.Since(s.flow.lastUse) + min(timeout/16, 100*time.Millisecond)
	if t.expiry == nil {
		t.expiry = time.AfterFunc(wait, t.expire)
	} else {
		t.expiry.Reset(wait)
	}
}

// expire ends the flows that have been idle for too long.
func (t *Table) expire() {
	var expired []*Slot
	t.mu.Lock()
	now := time.Now()
	for s := t.all.leastRecent(); s != nil && now.Sub(s.flow.lastUse) >= t.idleTimeout(); s = t.all.leastRecent() {
		if s.flow.Busy() {
			s.touch()
		} else {
			s.remove()
			expired = append(expired, s)
		}
	}
	t.scheduleExpiry()
	t.mu.Unlock()
	for _, s := range expired {
		s.closeFlow()
	}
}
