package listener

import (
	"net/netip"
	"time"

	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/relay"
	"github.com/weir/weir/listener/internal/stats"
)

// A client that has loopSuspect flows or more may be another proxy, which sends weir's own
// datagrams back. In such a loop, every round of a datagram starts a new flow.
const loopSuspect = 8

// An admission is a connection or flow that has passed the policy and admit stages.
type admission struct {
	relay.Admitted
	settings *settings // those under which it was admitted
	// wait is how long the Admitter wants the dial postponed.
	wait time.Duration
	// confirmer is nil unless the admission has yet to be confirmed.
	confirmer Confirmer
	// hopLimit is what a flow's datagrams are sent on with, or zero for the system's default.
	hopLimit int
}

// resolveAndAdmit runs the policy and admit stages. If it refuses, it counts that and returns nil and the
// reason. hopLimit is the TTL of a flow's first datagram, or zero if that is unknown.
func (l *Listener) resolveAndAdmit(source netip.AddrPort, kind conntrack.Kind, hopLimit int) (*admission, stats.Refusal) {
	a := &admission{settings: l.settings.Load()}
	a.Source, a.Info = source, ConnInfo{Addr: source.Addr(), UDP: kind == conntrack.UDP, Seed: l.nextSeed(kind)}
	refuse := func(why stats.Refusal) (*admission, stats.Refusal) {
		if a.Slot != nil {
			a.Slot.Release(nil)
		}
		l.env.Stats.Refuse(why, nil)
		return nil, why
	}

	a.Client, a.Policy = a.settings.relay.Policy.Resolve(a.Info)
	if a.Policy == nil {
		return refuse(Denied)
	} else if a.Policy.MustEnd() {
		return refuse(InOutage)
	}

	var why stats.Refusal
	if a.Slot, why = l.table.Acquire(kind, a.Policy.Key(a.Client), a.Policy.MaxConnections); a.Slot == nil {
		return refuse(why)
	}
	// Like a router, weir ends a forwarding loop by counting down the hop limit.
	if hopLimit > 0 && a.Slot.Siblings >= loopSuspect {
		if a.hopLimit = hopLimit - 1; a.hopLimit == 0 {
			return refuse(Loop)
		}
	}
	if !l.askAdmitter(a) {
		return refuse(NotAdmitted)
	}
	if a.confirmer == nil && !l.evictAndCountOpened(a) {
		a.Slot.Release(nil)
		return nil, Full
	}
	return a, 0
}

func (l *Listener) nextSeed(kind conntrack.Kind) uint64 {
	l.admitMu.Lock()
	defer l.admitMu.Unlock()
	if kind == conntrack.UDP {
		return l.udpSeeds.Uint64()
	}
	return l.tcpSeeds.Uint64()
}

// askAdmitter reports whether a is admitted, and sets its wait and its confirmer.
func (l *Listener) askAdmitter(a *admission) (ok bool) {
	admitter := a.settings.Admit
	if admitter == nil {
		return true
	}
	a.confirmer, _ = admitter.(Confirmer)
	l.admitMu.Lock()
	defer l.admitMu.Unlock()
	a.wait, ok = admitter.Admit(a.Slot.Key)
	return ok
}

// confirm blocks until the admission is confirmed, if it needs that. If it reports false,
// the refusal has been counted, and the caller must release the slot.
func (l *Listener) confirm(a *admission) bool {
	if a.confirmer == nil {
		return true
	}
	if !a.confirmer.Confirm(l.env.Closed, a.Slot.Key) {
		l.env.Stats.Refuse(NotAdmitted, nil)
		return false
	}
	return l.evictAndCountOpened(a)
}

// evictAndCountOpened is the last step of an admission, and counts it as opened unless the commit fails.
func (l *Listener) evictAndCountOpened(a *admission) bool {
	if !l.commit(a.Slot) {
		return false
	}
	l.env.Stats.Count(func(s *Stats) { s.Opened++ })
	return true
}

// commit evicts any flows that are in the slot's way. If it cannot, it counts a refusal and reports
// false, and the caller must release the slot.
func (l *Listener) commit(slot *conntrack.Slot) bool {
	why, ok := slot.Commit()
	if !ok {
		l.env.Stats.Refuse(why, nil)
	}
	return ok
}
