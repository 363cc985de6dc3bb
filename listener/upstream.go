package listener

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/weir/weir/internal/sock"
)

// ErrLoop is the failure to reach an upstream that is the listener itself.
var ErrLoop = errors.New("the upstream is this proxy's own address")

// An upstream is where a listener relays to.
type upstream struct {
	address string
	literal netip.AddrPort // the same, unless it needs a lookup
	own     *sock.Binding
	dialer  net.Dialer
}

func newUpstream(address string, own netip.AddrPort, timeout time.Duration) upstream {
	u := upstream{address: address, own: sock.NewBinding(own), dialer: net.Dialer{Timeout: timeout}}
	u.literal, _ = netip.ParseAddrPort(address)
	u.dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(resolved); err == nil && u.own.Receives(to) {
			return ErrLoop
		}
		return nil
	}
	return u
}

func (u *upstream) dialTCP(ctx context.Context, address string) (*net.TCPConn, error) {
	conn, err := u.dialer.DialContext(ctx, "tcp", address)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

// lookUpUDP returns the address for a new flow. UDP cannot try one address
// after another, so it prefers IPv4, on which more servers listen.
func (u *upstream) lookUpUDP(ctx context.Context) (netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(ctx, u.dialer.Timeout)
	defer cancel()
	host, service, err := net.SplitHostPort(u.address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "udp", service)
	if err != nil {
		return netip.AddrPort{}, err
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.AddrPort{}, err
	}
	first := max(0, slices.IndexFunc(addrs, func(a netip.Addr) bool { return a.Unmap().Is4() }))
	return netip.AddrPortFrom(addrs[first], uint16(port)), nil
}
