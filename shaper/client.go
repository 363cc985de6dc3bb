package shaper

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/queue"
)

// A client is idle while it has no open flow. An idle client is remembered until its
// buckets are full again, so that reconnecting does not earn a new burst.
const (
	// minIdleTime is the shortest time for which an idle client is remembered. It preserves
	// the client's position in fair queueing between short connections.
	minIdleTime = time.Second
	// maxIdleClients bounds the memory of a shaper's idle clients to about 50 MB. At this
	// bound, a new client's first flow is charged to overflowClient, and only its second
	// flow gets an entry in the table.
	maxIdleClients = 1 << 16
)

// ClientPrefix says how many leading bits of an address identify a client. Zero selects
// the default, which is 32 for IPv4. For IPv6 the default is 64, because one host commonly
// has a whole /64.
type ClientPrefix struct{ IPv4, IPv6 int }

// Of returns the prefix of the client that addr belongs to.
func (p ClientPrefix) Of(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	bits := p.OrDefault().IPv6
	if addr.Is4() {
		bits = p.OrDefault().IPv4
	}
	prefix, _ := addr.Prefix(min(bits, addr.BitLen())) // The zero Prefix is a valid client too.
	return prefix
}

// OrDefault returns p with each zero replaced by its default.
func (p ClientPrefix) OrDefault() ClientPrefix {
	return ClientPrefix{IPv4: cmp.Or(p.IPv4, 32), IPv6: cmp.Or(p.IPv6, 64)}
}

// A Client identifies whom a flow is charged to. Flows with equal Clients have one set of
// per-client buckets and one fair share between them. The zero value is a valid client.
type Client struct {
	Prefix netip.Prefix
	// Group distinguishes clients that have the same prefix, or no prefix.
	Group string
}

// String returns the address or the prefix, followed by the group. The result is the same
// in every process.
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

// overflowClient is the overflow bucket: the one client that flows are charged to when the
// table does not admit their own. Its prefix has an address but no length, so no real
// client can equal it.
var overflowClient = Client{Prefix: netip.PrefixFrom(netip.IPv6Unspecified(), -1), Group: "unseen clients"}

// A client is the node above all flows of one [Client].
type client struct {
	node
	entry     doorkeeper.Entry[Client, *client] // the client's entry in Shaper.clients
	class     *Class                            // the class of the flow that was last opened or assigned
	flows     int                               // the number of open flows
	idleSince time.Time                         // when the last flow was closed
	recent    lastSecond                        // the bytes sent
	memory    queue.Account                     // the parent account of the flows that were opened under this client
}

func (c *client) id() Client { return c.entry.Key }

// findClient returns the client with the given id, or nil.
func (s *Shaper) findClient(id Client) *client {
	if entry := s.clients.Entries[id]; entry != nil {
		return entry.Value
	}
	return nil
}

// acquireClient counts one more open flow for a client, and creates the client if necessary.
func (s *Shaper) acquireClient(id Client) *client {
	c := s.findClient(id)
	if c == nil {
		c = new(client)
		c.initChild(&s.node, nil, queue.Streams)
		c.entry.Key, c.entry.Value = id, c
		c.memory.Parent = &s.memory
	}
	if c.flows == 0 {
		s.clients.Pin(&c.entry)
	}
	c.flows++
	return c
}

// releaseClient undoes one acquireClient.
func (s *Shaper) releaseClient(now time.Time, c *client) {
	c.flows--
	if c.flows == 0 {
		c.idleSince = now
		s.clients.Touch(&c.entry)
	}
	s.expireClients(now)
}

// expireClients removes the idle clients that no longer need to be remembered.
func (s *Shaper) expireClients(now time.Time) {
	s.clients.Expire(func(c *client) bool { return now.Sub(c.idleSince) >= minIdleTime && c.bucketsFull(now) })
}
