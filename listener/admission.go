package listener

import (
	"context"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
	"github.com/weir/weir/shaper"
)

// An Admitter says how often callers may start, as a limiter of package admit does.
// It is called under a lock, and must not wait.
type Admitter interface {
	Admit(shaper.Client) (wait time.Duration, ok bool)
}

// A Confirmer is an Admitter with a second word, which may take a moment. A caller
// keeps its seat meanwhile.
type Confirmer interface {
	Confirm(context.Context, shaper.Client) bool
}

// floodMemory is how long a host takes itself for flooded after it has turned an
// unseen address away.
const floodMemory = 10 * time.Second

// A cost is what one connection or flow takes of its host.
type cost struct{ descriptors, ports int }

var (
	tcpCost = cost{descriptors: 2}
	udpCost = cost{descriptors: 1, ports: 1}
	// Until its PROXY header has come, a connection is nobody's.
	headerCost = cost{descriptors: 1}
)

// A seat is a connection's or a flow's place under the caps.
type seat struct {
	cost
	tenant *tenant // nil at headerCost
}

// A guest is a caller that has been let in.
type guest struct {
	ConnInfo
	config *setup // that let it in
	seat   seat
	id     shaper.Client
	terms  *ResolvedPolicy
	wait   time.Duration // before it may reach the upstream
	// standing says that it is in a full room until it has been confirmed.
	standing bool
	// hopLimit is what a flow's first datagram came with. Once the flow has a seat, it is what
	// its datagrams go on with, or zero for the system's.
	hopLimit int
}

// admit decides on a newcomer, whose seed it draws. If it reports false, that has been counted.
// The hop limit is that of a flow's first datagram, or zero.
func (l *Listener) admit(c ConnInfo, hopLimit int) (g guest, why Refusal, ok bool) {
	g.config, g.ConnInfo, g.seat.cost, g.hopLimit = l.config(), c, tcpCost, hopLimit
	g.Addr = g.Addr.Unmap()
	seeds := &l.tcpSeeds
	if c.UDP {
		seeds, g.seat.cost = &l.udpSeeds, udpCost
	}
	l.host.mu.Lock()
	g.Seed = seeds.Uint64()
	l.host.mu.Unlock()

	g.id, g.terms = g.config.Policy.Resolve(g.ConnInfo)
	switch {
	case g.terms == nil:
		why = Denied
	case g.terms.resets():
		why = InOutage
	default:
		why, ok = l.takeSeat(&g)
	}
	if !ok {
		l.refuse(why)
	} else if !g.unconfirmed() {
		l.counters.opened.Add(1)
	}
	return g, why, ok
}

func (g *guest) unconfirmed() bool {
	_, asks := g.config.Admit.(Confirmer)
	return asks
}

// confirm waits for the second word on a guest, if there is one, and counts it.
func (l *Listener) confirm(g *guest) bool {
	confirmer, asks := g.config.Admit.(Confirmer)
	if !asks {
		return true
	}
	why, ok := NotAdmitted, confirmer.Confirm(l.closed, g.seat.tenant.id)
	if ok && g.standing {
		why, ok = l.makeRoom(g)
	}
	if ok {
		l.counters.opened.Add(1)
	} else {
		l.refuse(why)
	}
	return ok
}

// makeRoom ends idle UDP flows until the rooms of a standing guest are within their caps.
func (l *Listener) makeRoom(g *guest) (why Refusal, ok bool) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	for {
		full, atCap := l.fullRoom(g, 0)
		if full == nil {
			return 0, true
		}
		victim, why := l.victim(full, g, atCap, false)
		if victim == nil {
			return why, false
		}
		victim.evict(l.host.isFull(l, g.seat.cost, 0))
	}
}

// evict ends a flow to make room, which its listener warns of if the host is out of room.
// It needs the host's lock, and lets go of it meanwhile.
func (f *flow) evict(hostIsFull bool) {
	h := f.listener.host
	if hostIsFull {
		f.listener.counters.evictedByHost.Add(1)
		f.listener.reporter.notice(nil)
	}
	f.listener.counters.evicted.Add(1)
	f.unlist()
	h.mu.Unlock()
	f.free()
	h.mu.Lock()
}

func (l *Listener) refuse(why Refusal) {
	l.counters.refusals[why].Add(1)
	if why != InOutage { // that was asked for
		l.reporter.notice(nil)
	}
}

// refuseFor is like refuse, with a cause for the log.
func (l *Listener) refuseFor(why Refusal, cause error) {
	l.reporter.refusal.Store(&cause)
	l.refuse(why)
}

// loopFlows is how many flows a client may have before it is suspected of being another proxy
// that sends weir's own datagrams back. In such a loop each datagram starts a new flow.
const loopFlows = 8

// checkHopLimit ends forwarding loops as a router does: the further flows of a suspect go on with
// one hop less than they came with. It reports false if none is left. It needs the host's lock.
func (l *Listener) checkHopLimit(g *guest) bool {
	if g.hopLimit == 0 {
		return true
	}
	if t := l.tenants[g.terms.party(g.id)]; t == nil || t.seated < loopFlows {
		g.hopLimit = 0
		return true
	}
	g.hopLimit--
	return g.hopLimit > 0
}

// takeSeat makes room for a guest, if need be by ending idle UDP flows. A guest
// without terms is no client yet.
func (l *Listener) takeSeat(g *guest) (why Refusal, ok bool) {
	h := l.host
	h.mu.Lock()
	defer h.mu.Unlock()
	if !l.checkHopLimit(g) {
		return Loop, false
	}
	for first := true; ; first = false {
		var victim *flow
		full, atCap := l.fullRoom(g, 1)
		if l.stopped.Err() != nil {
			return Stopping, false
		} else if full != nil {
			if victim, why = l.victim(full, g, atCap, first); victim == nil {
				return why, false
			}
		}
		// Only one who could get in uses up the limit, and only one who is admitted
		// displaces anyone.
		if first && g.terms != nil && g.config.Admit != nil {
			if g.wait, ok = g.config.Admit.Admit(g.terms.party(g.id)); !ok {
				return NotAdmitted, false
			}
		}
		g.standing = victim != nil && g.terms != nil && g.unconfirmed()
		if victim == nil || g.standing {
			l.seat(g)
			return 0, true
		}
		victim.evict(h.isFull(l, g.seat.cost, 1))
	}
}

// fullRoom returns the smallest room that lacks so many more seats like that of g, or nil.
func (l *Listener) fullRoom(g *guest, seats int) (full *room, why Refusal) {
	if g.terms != nil {
		if t, most := l.tenants[g.terms.party(g.id)], g.terms.MaxConnections; t != nil && most > 0 && t.seated+seats > most {
			return &t.room, ClientFull
		}
	}
	if most := g.config.MaxConnections; most > 0 && l.room.seated+seats > most {
		return &l.room, Full
	}
	if !l.host.isFull(l, g.seat.cost, seats) {
		return nil, 0
	}
	// A listener takes from the one with the most flows, unless it has more than that itself.
	if most := l.host.byFlows.Min(); most != nil && most.Value.room.seated > l.room.seated {
		return &most.Value.room, Full
	}
	return &l.room, Full
}

// isFull reports whether l cannot have so many more seats of the host. TCP connections are never
// evicted, so the last eighth of the descriptors is kept for listeners with less than an equal share.
func (h *Host) isFull(l *Listener, each cost, seats int) bool {
	free := h.descriptors
	if l.descriptors > h.capacity/h.listeners {
		free -= h.capacity / 8
	}
	return free < seats*each.descriptors || h.ports < seats*each.ports
}

// victim returns the flow that gives way to g in a full room, or why none does.
func (l *Listener) victim(full *room, g *guest, atCap Refusal, knock bool) (*flow, Refusal) {
	h := l.host
	// A TCP caller has come twice already, in its handshake.
	if knock && g.UDP && full.oldest() != nil {
		party := g.terms.party(g.id)
		if seen := h.doorkeeper.TestAndAdd(doorkeeper.Hash(party)); !seen && l.tenants[party] == nil {
			f := full.spare()
			if f == nil {
				h.floodedUntil = clock() + floodMemory
			}
			return f, Unseen
		}
	}
	// The flood's own flows go first, or the filter's mistakes would end quiet ones.
	if clock() < h.floodedUntil {
		if f := longestIdle(full.oldestBrief); f != nil {
			return f, atCap
		}
	}
	return longestIdle(full.oldest), atCap
}

// seat and leaveSeat need the host's lock. After leaveSeat, the caller closes its
// sockets and tells l.active.
func (l *Listener) seat(g *guest) {
	l.active.Add(1)
	l.descriptors += g.seat.descriptors
	l.host.descriptors -= g.seat.descriptors
	l.host.ports -= g.seat.ports
	l.room.seated++
	if g.terms == nil {
		return
	}
	party := g.terms.party(g.id)
	if g.seat.tenant = l.tenants[party]; g.seat.tenant == nil {
		g.seat.tenant = &tenant{id: party}
		l.tenants[party] = g.seat.tenant
	}
	g.seat.tenant.seated++
}

func (l *Listener) leaveSeat(s seat) {
	l.descriptors -= s.descriptors
	l.host.descriptors += s.descriptors
	l.host.ports += s.ports
	l.room.seated--
	if s.tenant == nil {
		return
	}
	s.tenant.seated--
	if s.tenant.seated == 0 {
		delete(l.tenants, s.tenant.id)
	}
}

// vacate gives up a seat that has no sockets left.
func (l *Listener) vacate(s seat) {
	l.host.mu.Lock()
	l.leaveSeat(s)
	l.host.mu.Unlock()
	l.active.Done()
}
