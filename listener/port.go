package listener

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/weir/weir/internal/sock"
)

// rebindPause is how soon a port that could not be opened again is tried anew.
const rebindPause = 250 * time.Millisecond

// A port is a listener's bound sockets, which an outage closes and opens again.
type port struct {
	mu  sync.Mutex
	tcp *net.TCPListener // nil without TCP, or while closed
	udp sock.Packets     // likewise

	started, serving, stopped bool
	retry                     *time.Timer
}

// bind opens the listening sockets for the first time, or none.
func (l *Listener) bind() error {
	if !l.config.TCP && !l.config.UDP {
		return errors.New("listen: neither TCP nor UDP was asked for")
	}
	address, err := net.ResolveTCPAddr("tcp", l.config.Address)
	if err != nil {
		return err
	}
	// A port that is free for TCP may be taken for UDP. If any will do, try others.
	const tries = 16
	for range tries {
		if l.address, err = l.bindAt(address); err == nil || address.Port != 0 {
			break
		}
	}
	return err
}

func (l *Listener) bindAt(address *net.TCPAddr) (bound netip.AddrPort, err error) {
	version := ""
	if address.IP.To4() != nil {
		version = "4" // or 0.0.0.0 would take IPv6 too
	}
	at := net.UDPAddr(*address)

	if l.config.TCP {
		var config net.ListenConfig
		config.SetMultipathTCP(false) // it lacks the queue lengths and options that the relay needs
		tcp, err := config.Listen(context.Background(), "tcp"+version, address.String())
		if err != nil {
			return bound, err
		}
		l.port.tcp, _ = tcp.(*net.TCPListener)
		bound = addrPort(tcp.Addr())
		at.Port = int(bound.Port())
	}
	if !l.config.UDP {
		return bound, nil
	}
	udp, err := net.ListenUDP("udp"+version, &at)
	if err == nil {
		bound = addrPort(udp.LocalAddr())
		l.port.udp, err = l.host.network.Listen(udp)
	}
	if err != nil {
		l.port.closeTCP()
	}
	return bound, err
}

// Start begins accepting. It is called once.
func (l *Listener) Start() error {
	l.port.mu.Lock()
	defer l.port.mu.Unlock()
	l.port.started = true
	return l.followPolicy()
}

// tendPort opens or closes the port as the policy says, and keeps trying if
// something else has taken it meanwhile.
func (l *Listener) tendPort() {
	p := &l.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retry != nil {
		p.retry.Stop()
	}
	if err := l.followPolicy(); err != nil {
		l.reporter.notice(err)
		p.retry = time.AfterFunc(rebindPause, l.tendPort)
	}
}

func (l *Listener) followPolicy() (err error) {
	p := &l.port
	switch {
	case !p.started || p.stopped:
		return nil
	case l.config.Policy.Refusing():
		p.close()
		return nil
	case p.serving:
		return nil
	case p.tcp == nil && p.udp == nil:
		if _, err := l.bindAt(net.TCPAddrFromAddrPort(l.address)); err != nil {
			return err
		}
	}
	p.serving = true
	if tcp := p.tcp; tcp != nil {
		l.active.Go(func() { l.accept(tcp) })
	}
	if p.udp != nil {
		if err = p.udp.Start(frontDoor{l, p.udp}); err != nil {
			p.close()
		}
	}
	return err
}

// stop closes the port for good: for TCP, or also for the UDP flows that are left.
func (p *port) stop(udpToo bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	if p.closeTCP(); udpToo {
		p.close()
	}
}

func (p *port) close() {
	p.closeTCP()
	if p.udp != nil {
		p.udp.Close()
	}
	p.udp, p.serving = nil, false
}

func (p *port) closeTCP() {
	if p.tcp != nil {
		_ = p.tcp.Close() // it is open
		p.tcp = nil
	}
}

// addrPort converts a TCP or UDP address.
func addrPort(addr net.Addr) netip.AddrPort {
	a, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return unmapped(a.AddrPort())
}

func unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
