package shaper

import (
	"cmp"
	"container/list"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/queue"
)

const (
	// A client without flows is remembered until its buckets are full again, so
	// that reconnecting earns it nothing, and for at least shortestAbsence, so
	// that it keeps its place in the turns between short connections.
	shortestAbsence = time.Second
	// maxAbsent bounds those clients, at about 50 MB. From then on a newcomer
	// must come twice to displace the one that left first.
	maxAbsent = 1 << 16
)

// ClientPrefix says how many leading bits of an address make one client. A
// zero stands for the default: 32 for IPv4, and 64 for IPv6, where one host
// commonly has a whole /64.
type ClientPrefix struct{ IPv4, IPv6 int }

// Of returns the client that addr belongs to.
func (p ClientPrefix) Of(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	bits := p.OrDefault().IPv6
	if addr.Is4() {
		bits = p.OrDefault().IPv4
	}
	prefix, _ := addr.Prefix(min(bits, addr.BitLen())) // the zero Prefix is a client too
	return prefix
}

// OrDefault returns p with its zeros replaced.
func (p ClientPrefix) OrDefault() ClientPrefix {
	if p.IPv4 == 0 {
		p.IPv4 = 32
	}
	if p.IPv6 == 0 {
		p.IPv6 = 64
	}
	return p
}

// A Client is whom a flow counts for. Flows with equal values share buckets and
// turns. The zero value is a client too.
type Client struct {
	Prefix netip.Prefix
	// Group tells apart clients that are not told apart by address.
	Group string
}

// String returns the address or the prefix, and the group. It is the same in
// every process.
func (c Client) String() string {
	switch {
	case !c.Prefix.IsValid():
		return c.Group
	case c.Prefix.IsSingleIP():
		return strings.TrimSpace(c.Prefix.Addr().String() + " " + c.Group)
	default:
		return strings.TrimSpace(c.Prefix.String() + " " + c.Group)
	}
}

// strangers is whom the flows of unseen clients count for while the table is
// full. Its prefix is no real client's, for it has an address and no length.
var strangers = Client{Prefix: netip.PrefixFrom(netip.IPv6Unspecified(), -1), Group: "unseen clients"}

// A client is the node above the flows of one address or prefix.
type client struct {
	node
	id      Client
	class   *Class // of the flow that joined or changed last
	flows   int
	absence *list.Element // in Shaper.absent, while flows is zero
	since   time.Time     // when its last flow closed
	recent  lastSecond    // of its bytes
	memory  queue.Account // of the flows that began as its own
}

// A leaf is what streams and datagram flows have in common.
type leaf struct {
	node
	shaper  *Shaper
	client  *client
	class   *Class        // or nil for the shaper's
	policed atomic.Bool   // read without the lock
	element *list.Element // in Shaper.leaves, or nil once closed
	// stranger is set while the flow counts for strangers.
	stranger *stranger
	memory   queue.Account
}

// Memory returns the flow's share of the scheduler's memory, for data that its user
// holds outside the queue. It counts against the flow's client and shaper too.
func (l *leaf) Memory() *queue.Account { return &l.memory }

type stranger struct {
	id    Client
	since time.Time
}

// open hangs a new flow below its client.
func (s *Shaper) open(l *leaf, f flow, lane queue.Lane, id Client, class *Class) {
	sched := s.root.sched
	now := sched.lock()
	defer sched.unlock(now)
	l.flow, l.shaper, l.class, l.element = f, s, class, s.leaves.PushBack(l)
	l.sched = sched
	s.forget(now)
	if s.absent.Len() >= maxAbsent && s.clients[id] == nil && !s.door.TestAndAdd(doorkeeper.Hash(id)) {
		l.stranger, id = &stranger{id, now}, strangers
		s.stats.Unseen++
	}
	l.client = s.join(id)
	l.hang(&l.client.node, lane)
	l.memory.Memory, l.memory.Parent = sched.memory, &l.client.memory
	l.follow(now)
}

// recognize gives a stranger its own client if it is still sending after a while,
// which is as good as coming again.
func (l *leaf) recognize(now time.Time) {
	if l.stranger != nil && now.Sub(l.stranger.since) >= shortestAbsence {
		l.assign(now, l.stranger.id, l.class)
	}
}

// Assign moves the flow to a client and a class, with all that it has queued.
// A nil class is the shaper's own settings. The flows of one client should agree
// on its limits, for the last to be opened or assigned sets them.
func (l *leaf) Assign(id Client, class *Class) {
	now := l.sched.lock()
	defer l.sched.unlock(now)
	l.assign(now, id, class)
}

func (l *leaf) assign(now time.Time, id Client, class *Class) {
	l.stranger = nil
	if l.closed() || l.client.id == id && l.class == class {
		return
	}
	if old := l.client; old.id != id {
		l.settle(now)
		old.settle(now)
		l.client = l.shaper.join(id)
		l.parent = &l.client.node
		l.queue.Move(&l.client.queue)
		old.abandonWaits()
		l.shaper.leave(now, old)
	}
	l.class = class
	l.follow(now)
	l.root().serve(now)
	l.trim()
}

// join counts one flow more for a client, which it makes if need be.
func (s *Shaper) join(id Client) *client {
	c := s.clients[id]
	if c == nil {
		c = &client{id: id}
		c.sched, c.memory.Parent = s.root.sched, &s.memory
		c.hang(&s.root, queue.Streams)
		s.clients[id] = c
	} else if c.absence != nil {
		s.absent.Remove(c.absence)
		c.absence = nil
	}
	c.flows++
	return c
}

// follow puts the leaf's class in force, for its client too.
func (l *leaf) follow(now time.Time) {
	class := cmp.Or(l.class, l.shaper.class)
	l.settleBefore(now, &class.connection)
	l.client.settleBefore(now, &class.client)
	l.client.class = l.class
	l.client.set(now, &class.client)
	l.set(now, &class.connection)
	l.police()
}

func (l *leaf) police() {
	class := cmp.Or(l.class, l.shaper.class)
	l.policed.Store(class.resets && (class.limited || l.shaper.member.link != nil))
}

func (l *leaf) closed() bool { return l.element == nil }

// detach takes an empty leaf out of its shaper.
func (l *leaf) detach(now time.Time) {
	l.shaper.leaves.Remove(l.element)
	l.element = nil
	l.shaper.leave(now, l.client)
}

// leave counts one flow less for a client.
func (s *Shaper) leave(now time.Time, c *client) {
	c.flows--
	if c.flows == 0 {
		c.absence, c.since = s.absent.PushBack(c), now
	}
	s.forget(now)
}

// forget drops the absent clients who have rested, or who are too many.
func (s *Shaper) forget(now time.Time) {
	for first := s.absent.Front(); first != nil; first = s.absent.Front() {
		c, _ := first.Value.(*client)
		if s.absent.Len() <= maxAbsent && (now.Sub(c.since) < shortestAbsence || !c.rested(now)) {
			break
		}
		s.absent.Remove(first)
		delete(s.clients, c.id)
	}
}

// eachLeaf yields the open flows. The lock may be released between two of them, so it
// keeps its place with an element of its own in the list.
func (s *Shaper) eachLeaf(yield func(*leaf) bool) {
	cursor := s.leaves.PushFront(nil)
	defer s.leaves.Remove(cursor)
	for e := cursor.Next(); e != nil; e = cursor.Next() {
		s.leaves.MoveAfter(cursor, e)
		if l, isLeaf := e.Value.(*leaf); isLeaf && !yield(l) {
			return
		}
	}
}
