package listener

import (
	"net"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/hostaddr"
	"github.com/weir/weir/internal/sock"
)

// A BindRequest gives a listener a port.
type BindRequest struct {
	Listener *Listener
	Address  string // host:port
	// With both, they share the port. With neither, the listener is about to stop,
	// and gives up its port only if another needs it.
	TCP, UDP bool
}

// A BindError says which move failed.
type BindError struct {
	Request BindRequest
	Err     error
}

func (e *BindError) Error() string { return e.Err.Error() }
func (e *BindError) Unwrap() error { return e.Err }

// A move is under way. It holds its port's lock.
type move struct {
	BindRequest
	port  *port
	to    place
	stays bool // at its address
	// next has the port's own sockets where they stay.
	next sockets
}

// Bind makes all of the moves, each of another listener, or none; the error is
// then a [*BindError]. Open connections are not touched, and a socket that stays is
// never closed. Flows end with their socket. New sockets accept from the next
// [Listener.Update] on. Calls must not overlap.
func (h *Host) Bind(moves ...BindRequest) error {
	all := make([]move, len(moves))
	for i, m := range moves {
		all[i] = move{BindRequest: m, port: &m.Listener.port}
		all[i].port.mu.Lock()
	}
	err := h.openAll(all)
	for i := range all {
		m := &all[i]
		lostFlows := false
		if err != nil {
			m.abandon()
		} else if m.TCP || m.UDP {
			lostFlows = m.commit(h)
		}
		m.port.mu.Unlock()
		if err != nil {
			m.Listener.tendPort() // it may have made way
		} else if lostFlows {
			_, flows := m.Listener.open()
			for _, f := range flows {
				f.end()
			}
		}
	}
	return err
}

// openAll first opens what needs no other listener's port, so that most failures
// come before anything was closed.
func (h *Host) openAll(all []move) error {
	leaving, added := make(map[uint16][]*move), 0
	for i := range all {
		m := &all[i]
		if err := m.plan(); err != nil {
			return &BindError{m.BindRequest, err}
		}
		added += m.to.socketCount() - m.port.socketCount()
		if m.leavesTCP() || m.leavesUDP() {
			leaving[m.port.at.Port()] = append(leaving[m.port.at.Port()], m)
		}
	}
	if err := h.checkCapacity(added); err != nil {
		return &BindError{all[slices.IndexFunc(all, func(m move) bool { return m.TCP || m.UDP })].BindRequest, err}
	}
	var blocked []*move
	for i := range all {
		m := &all[i]
		if m.stays && m.TCP == m.port.wantTCP && m.UDP == m.port.wantUDP {
			continue // as it is, even if an outage has it closed
		}
		if err := m.open(h.network); err != nil && leaving[m.to.at.Port()] == nil {
			return &BindError{m.BindRequest, err}
		} else if err != nil {
			blocked = append(blocked, m)
		}
	}
	for _, m := range blocked {
		for _, other := range leaving[m.to.at.Port()] {
			other.port.close(m.TCP && other.leavesTCP(), m.UDP && other.leavesUDP())
		}
		if err := m.open(h.network); err != nil {
			return &BindError{m.BindRequest, err}
		}
	}
	return nil
}

func (m *move) plan() error {
	p := m.port
	m.to = place{asked: m.Address, at: p.at, wantTCP: m.TCP, wantUDP: m.UDP}
	if (m.TCP || m.UDP) && m.Address != p.asked {
		address, err := net.ResolveTCPAddr("tcp", m.Address)
		if err != nil {
			return err
		}
		m.to.at = sock.AddrPort(address)
	}
	// An address without a host is bound as the wildcard that the system has.
	wildcard := !m.to.at.Addr().IsValid() && p.at.Addr() == netip.IPv6Unspecified()
	if m.stays = (m.to.at == p.at || wildcard && m.to.at.Port() == p.at.Port()) && p.at.IsValid(); !m.stays {
		return nil
	}
	m.to.at = p.at
	if m.TCP {
		m.next.tcp, m.next.tcpServed = p.tcp, p.tcpServed
	}
	if m.UDP {
		m.next.udp, m.next.udpServed = p.udp, p.udpServed
	}
	return nil
}

func (m *move) leavesTCP() bool { return m.port.tcp != nil && m.port.tcp != m.next.tcp }
func (m *move) leavesUDP() bool { return m.port.udp != nil && m.port.udp != m.next.udp }

func (m *move) open(network sock.Network) (err error) {
	// A port that is free for TCP may be taken for UDP. If any will do, try others.
	const tries = 16
	asked := m.to.at
	for range tries {
		if err = m.next.open(network, &m.to); err == nil || asked.Port() != 0 {
			break
		}
		m.next.close(true, true)
		m.to.at = asked
	}
	return err
}

func (m *move) abandon() { m.next.close(m.next.tcp != m.port.tcp, m.next.udp != m.port.udp) }

// commit reports whether the flows have lost their way in.
func (m *move) commit(h *Host) bool {
	p := m.port
	p.close(m.leavesTCP(), m.leavesUDP())
	h.countPortSockets(m.to.socketCount() - p.socketCount())
	p.sockets, p.place = m.next, m.to
	unprotectOld := p.unprotect
	if p.unprotect = nil; m.TCP {
		p.unprotect = h.Protect(p.at)
	}
	if unprotectOld != nil {
		unprotectOld()
	}
	if !m.stays {
		p.binding.Store(hostaddr.NewBinding(p.at))
	}
	return !m.stays || !m.UDP
}
