package listener

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/hostaddr"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/conntrack"
)

// A BindRequest gives a listener a port, or moves it to another.
type BindRequest struct {
	Listener *Listener
	Address  string // host:port
	// With both TCP and UDP, the two share one port number. With neither, the listener is
	// about to stop, and its sockets are closed only if another request needs its port.
	TCP, UDP bool
}

// A BindError says which request failed.
type BindError struct {
	Request BindRequest
	Err     error
}

func (e *BindError) Error() string { return e.Err.Error() }
func (e *BindError) Unwrap() error { return e.Err }

// A rebind is a [BindRequest] that is being carried out, with its port locked.
type rebind struct {
	BindRequest
	port        *port
	target      endpoint
	sameAddress bool
	// next are the sockets that the port will have. They include those that it keeps.
	next sockets
}

// Bind carries out all of the requests or none. Each must be for a different listener. An error is
// of type [*BindError]. Calls must not overlap.
//
// A socket whose address does not change is never closed, and open TCP connections are not
// affected. UDP flows end if their listening socket is replaced. New sockets accept from the
// next call of [Listener.Update].
func (h *Host) Bind(requests ...BindRequest) error {
	all := make([]rebind, len(requests))
	for i, request := range requests {
		all[i] = rebind{BindRequest: request, port: &request.Listener.port}
		all[i].port.mu.Lock()
	}
	err := h.openAll(all)
	for i := range all {
		if r := &all[i]; err != nil {
			r.rollBack()
		} else if r.wantsPort() {
			r.commit(h)
		}
		all[i].port.mu.Unlock()
	}
	for i := range all {
		if r := &all[i]; err != nil {
			r.Listener.syncPort() // Its sockets may have been closed to free the port for another request.
		} else if r.wantsPort() && (!r.sameAddress || !r.UDP) {
			r.Listener.abortFlows()
		}
	}
	return err
}

// openAll opens the new sockets. It begins with those that need no port that another listener
// is leaving, so that most failures happen before any socket has been closed.
func (h *Host) openAll(all []rebind) error {
	leaving, addedSockets := make(map[uint16][]*rebind), 0
	for i := range all {
		r := &all[i]
		if err := r.plan(); err != nil {
			return &BindError{r.BindRequest, err}
		}
		addedSockets += r.target.socketCount() - r.port.socketCount()
		if r.leavesTCP() || r.leavesUDP() {
			leaving[r.port.addr.Port()] = append(leaving[r.port.addr.Port()], r)
		}
	}
	if !h.budget.FitsListeningSockets(addedSockets) {
		return &BindError{all[slices.IndexFunc(all, func(r rebind) bool { return r.wantsPort() })].BindRequest, fmt.Errorf(
			"these ports leave no descriptors for connections under the limit of %d open files: raise it, with ulimit -n or LimitNOFILE", sock.DescriptorLimit())}
	}

	var blocked []*rebind
	for i := range all {
		r := &all[i]
		if r.sameAddress && r.TCP == r.port.wantTCP && r.UDP == r.port.wantUDP {
			continue // Nothing changes, so a port that an outage has closed stays closed.
		}
		if err := r.open(h.network); err != nil && leaving[r.target.addr.Port()] == nil {
			return &BindError{r.BindRequest, err}
		} else if err != nil {
			blocked = append(blocked, r)
		}
	}
	for _, r := range blocked {
		for _, other := range leaving[r.target.addr.Port()] {
			other.port.close(r.TCP && other.leavesTCP(), r.UDP && other.leavesUDP())
		}
		if err := r.open(h.network); err != nil {
			return &BindError{r.BindRequest, err}
		}
	}
	return nil
}

// plan resolves the address, and finds the sockets that the port can keep.
func (r *rebind) plan() error {
	p := r.port
	r.target = endpoint{configured: r.Address, addr: p.addr, wantTCP: r.TCP, wantUDP: r.UDP}
	if r.wantsPort() && r.Address != p.configured {
		address, err := net.ResolveTCPAddr("tcp", r.Address)
		if err != nil {
			return err
		}
		r.target.addr = sock.AddrPort(address)
	}
	// The address ":port" has no host, and the system reports it as [::]:port once it is bound.
	sameWildcard := !r.target.addr.Addr().IsValid() && p.addr == netip.AddrPortFrom(netip.IPv6Unspecified(), r.target.addr.Port())
	r.sameAddress = p.addr.IsValid() && (r.target.addr == p.addr || sameWildcard)
	if !r.sameAddress {
		return nil
	}
	r.target.addr = p.addr
	if r.TCP {
		r.next.tcp, r.next.tcpStarted = p.tcp, p.tcpStarted
	}
	if r.UDP {
		r.next.udp, r.next.udpStarted = p.udp, p.udpStarted
	}
	return nil
}

func (r *rebind) wantsPort() bool { return r.TCP || r.UDP }
func (r *rebind) leavesTCP() bool { return r.port.tcp != nil && r.port.tcp != r.next.tcp }
func (r *rebind) leavesUDP() bool { return r.port.udp != nil && r.port.udp != r.next.udp }

func (r *rebind) open(network sock.Network) (err error) {
	// For port 0, the port that TCP picks may be taken for UDP, so several are tried.
	const tries = 16
	asked := r.target.addr
	for range tries {
		if err = r.next.open(network, &r.target); err == nil || asked.Port() != 0 {
			break
		}
		r.next.close(true, true)
		r.target.addr = asked
	}
	return err
}

// rollBack closes the sockets that were newly opened.
func (r *rebind) rollBack() { r.next.close(r.next.tcp != r.port.tcp, r.next.udp != r.port.udp) }

// commit gives the port its new sockets, and closes the old ones.
func (r *rebind) commit(h *Host) {
	p := r.port
	p.close(r.leavesTCP(), r.leavesUDP())
	h.budget.AddListeningSockets(r.target.socketCount() - p.socketCount())
	p.sockets, p.endpoint = r.next, r.target
	p.binding.Store(hostaddr.NewBinding(p.addr))

	// The new address is protected before the old one is given up, since they may be the same.
	unprotectOld := p.unprotect
	p.unprotect = nil
	if r.TCP {
		p.unprotect = h.Protect(p.addr)
	}
	if unprotectOld != nil {
		unprotectOld()
	}
}

func (l *Listener) abortFlows() {
	for _, c := range l.table.Conns() {
		if flow, ok := c.(conntrack.Flow); ok {
			flow.Abort()
		}
	}
}
