package shaper

import (
	"container/list"
	"net/netip"
	"time"

	"github.com/weir/weir/queue"
)

const (
	// A client without flows is remembered until its buckets are full again, so
	// that reconnecting earns it nothing, and for at least shortestAbsence, so
	// that it keeps its place in the turns between short connections.
	shortestAbsence = time.Second
	// maxAbsent bounds those clients, at about 50 MB. Beyond it the one that
	// left first is forgotten.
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

// A client is the node above the flows of one address or prefix.
type client struct {
	node
	id      netip.Prefix
	flows   int
	absence *list.Element // in Shaper.absent, while flows is zero
	since   time.Time     // when its last flow closed
}

// A leaf is what streams and datagram flows have in common.
type leaf struct {
	node
	shaper  *Shaper
	client  *client
	element *list.Element // in Shaper.leaves, or nil once closed
}

// open hangs a new flow below its client.
func (s *Shaper) open(l *leaf, f flow, lane queue.Lane, id netip.Prefix) {
	sched := s.root.sched
	now := sched.lock()
	defer sched.unlock(now)

	c := s.clients[id]
	if c == nil {
		c = &client{id: id}
		c.init(sched, &s.root, lane)
		c.set(now, &s.client)
		s.clients[id] = c
	} else if c.absence != nil {
		s.absent.Remove(c.absence)
		c.absence = nil
	}
	c.flows++

	l.init(sched, &c.node, lane)
	l.set(now, &s.connection)
	l.flow, l.shaper, l.client, l.element = f, s, c, s.leaves.PushBack(l)
}

func (l *leaf) closed() bool { return l.element == nil }

// detach takes an empty leaf out of its shaper.
func (l *leaf) detach(now time.Time) {
	s, c := l.shaper, l.client
	s.leaves.Remove(l.element)
	l.element = nil
	if c.flows--; c.flows == 0 {
		c.absence, c.since = s.absent.PushBack(c), now
	}
	for first := s.absent.Front(); first != nil; first = s.absent.Front() {
		c, _ := first.Value.(*client)
		if s.absent.Len() <= maxAbsent && (now.Sub(c.since) < shortestAbsence || !c.rested(now)) {
			break
		}
		s.absent.Remove(first)
		delete(s.clients, c.id)
	}
}

func (s *Shaper) eachLeaf(yield func(*leaf) bool) {
	for e := s.leaves.Front(); e != nil; e = e.Next() {
		if l, _ := e.Value.(*leaf); !yield(l) {
			return
		}
	}
}
