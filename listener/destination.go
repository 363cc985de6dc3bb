package listener

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/weir/weir/internal/hostaddr"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
)

// This file decides where a listener may connect to.

var (
	errLoop     = errors.New("the upstream is this proxy's own address")
	errOwnPort  = fmt.Errorf("%w: it is one of weir's own ports", forward.ErrForbidden)
	errHostOnly = fmt.Errorf("%w: a client on another host may reach loopback and link-local addresses only with forward_to_host = true", forward.ErrForbidden)
)

// checkLoop fails for an upstream address that leads back to this port.
func (p *port) checkLoop(from netip.Addr, to netip.AddrPort) error {
	if p.binding.Load().ReceivesFrom(from, to) {
		return errLoop
	}
	return nil
}

// forwardDial returns the function that dials the destinations which p asks a forward proxy for.
func (p *pendingConn) forwardDial() forward.Dial {
	l, admitted := p.listener, p.Admitted
	// Behind a load balancer, a client is local only if the load balancer is local too.
	local := hostaddr.IsLocal(p.conn.Remote().Addr()) && hostaddr.IsLocal(p.Info.Addr)
	check := func(from netip.Addr, to netip.AddrPort) error {
		switch hostOnly := to.Addr().IsLoopback() || to.Addr().IsLinkLocalUnicast(); {
		case l.host.ownPorts.contains(from, to):
			return fmt.Errorf("%s is %w", to, errOwnPort)
		case hostOnly && !local && !l.settings.Load().ForwardToHost:
			return fmt.Errorf("%s is %w", to, errHostOnly)
		default:
			return nil
		}
	}
	return func(ctx context.Context, address string) (sock.Conn, error) {
		conn, err := l.dialer(&admitted, check).Dial(ctx, address)
		if err == nil {
			l.reached.add(address)
		} else if ctx.Err() == nil && !errors.Is(err, forward.ErrForbidden) {
			l.unreachable.add(address)
		}
		return conn, err
	}
}

// ownPorts are the TCP ports of a host's listeners, and those given to [Host.Protect].
type ownPorts struct {
	mu     sync.RWMutex
	byPort map[uint16][]*hostaddr.Binding
}

// Protect keeps the clients of forward proxies away from a TCP address that this process
// listens on, until release is called. The listeners' own ports are always protected.
func (h *Host) Protect(at netip.AddrPort) (release func()) {
	o, binding := &h.ownPorts, hostaddr.NewBinding(at)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.byPort[at.Port()] = append(o.byPort[at.Port()], binding)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.byPort[at.Port()] = slices.DeleteFunc(o.byPort[at.Port()], func(b *hostaddr.Binding) bool { return b == binding })
		if len(o.byPort[at.Port()]) == 0 {
			delete(o.byPort, at.Port())
		}
	}
}

// contains reports whether a connection between two addresses would arrive at one of the ports.
func (o *ownPorts) contains(from netip.Addr, to netip.AddrPort) bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return slices.ContainsFunc(o.byPort[to.Port()], func(b *hostaddr.Binding) bool { return b.ReceivesFrom(from, to) })
}

// maxDestinations bounds an addressList.
const maxDestinations = 20

// An addressList holds the first few distinct destinations that are added to it.
type addressList struct {
	mu        sync.Mutex
	addresses []string
}

func (a *addressList) add(address string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.addresses) < maxDestinations && !slices.Contains(a.addresses, address) {
		a.addresses = append(a.addresses, address)
	}
}

func (a *addressList) all() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.addresses)
}

// Destinations returns the first 20 destinations that a forward proxy has connected to.
func (l *Listener) Destinations() []string { return l.reached.all() }

// Unreachable returns the first 20 destinations that a forward proxy has failed to connect to.
func (l *Listener) Unreachable() []string { return l.unreachable.all() }
