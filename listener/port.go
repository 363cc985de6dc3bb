package listener

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/hostaddr"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper"
)

// rebindPause is how soon a port that could not be opened again is tried anew.
const rebindPause = 250 * time.Millisecond

// A port is a listener's bound sockets, which an outage closes and opens again.
type port struct {
	binding  atomic.Pointer[hostaddr.Binding]
	replier  atomic.Pointer[sock.PacketConn] // the UDP socket that was last served
	acceptor atomic.Pointer[sock.Listener]   // likewise for TCP

	mu sync.Mutex
	place
	sockets
	stopped   bool
	err       error // why it could not be opened again
	retry     *time.Timer
	unprotect func() // undoes Host.Protect, if it has TCP
}

// A place is where a port should be open.
type place struct {
	asked            string
	at               netip.AddrPort
	wantTCP, wantUDP bool
}

func (p *place) socketCount() (n int) {
	for _, wanted := range [...]bool{p.wantTCP, p.wantUDP} {
		if wanted {
			n++
		}
	}
	return n
}

// sockets are nil where they are not open.
type sockets struct {
	tcp                  sock.Listener
	udp                  sock.PacketConn
	tcpServed, udpServed bool
}

// Addr returns the bound address, with the real port if 0 was asked for.
func (l *Listener) Addr() netip.AddrPort {
	l.port.mu.Lock()
	defer l.port.mu.Unlock()
	return l.port.at
}

// PortError returns why the port is not open again after an outage, or nil. The
// listener keeps trying.
func (l *Listener) PortError() error {
	l.port.mu.Lock()
	defer l.port.mu.Unlock()
	return l.port.err
}

// throttle sets how later connections begin. That is fixed by their handshake, before weir
// knows who they are, so the last connection's terms stand in for theirs.
func (p *port) throttle(t sock.Throttle) { (*p.acceptor.Load()).Throttle(t) }

// release gives back to the host what a port has had of it, once it is closed for good.
func (p *port) release(h *Host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h.countPortSockets(-p.socketCount())
	if p.unprotect != nil {
		p.unprotect()
	}
}

// open binds the sockets that a place wants and s lacks. If its port is 0, the
// first of them decides it.
func (s *sockets) open(network sock.Network, p *place) (err error) {
	if p.wantTCP && s.tcp == nil {
		if s.tcp, p.at, err = network.ListenTCP(p.at); err != nil {
			return err
		}
	}
	if !p.wantUDP || s.udp != nil {
		return nil
	}
	udp, err := net.ListenUDP(sock.NetworkOf("udp", p.at), net.UDPAddrFromAddrPort(p.at))
	if err == nil {
		p.at = sock.AddrPort(udp.LocalAddr())
		s.udp, err = network.AdoptUDP(udp)
	}
	return err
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
	p.err = nil
	switch config := l.config(); {
	case config == nil || p.stopped:
	case config.Policy.Refusing():
		p.close(true, true)
	default:
		if p.err = l.serve(); p.err != nil {
			l.reporter.notice(p.err)
			p.retry = time.AfterFunc(rebindPause, l.tendPort)
		}
	}
}

func (l *Listener) serve() error {
	p := &l.port
	err := p.open(l.host.network, &p.place)
	if p.tcp != nil {
		p.acceptor.Store(new(p.tcp))
		p.throttle(throttleOf(l.fixtures.Up, shaper.Client{}, nil))
	}
	if p.tcp != nil && !p.tcpServed {
		p.tcpServed = true
		if err := p.tcp.Start(greeter{l}); err != nil {
			p.close(true, false)
			return err
		}
	}
	if p.udp != nil && !p.udpServed {
		p.udpServed = true
		p.replier.Store(new(p.udp))
		if err = p.udp.Start(reception{l}); err != nil {
			p.close(false, true)
		}
	}
	return err
}

// stop closes the port for good: for TCP, or also for the UDP flows that are left.
func (p *port) stop(udpToo bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.close(true, udpToo)
}

func (s *sockets) close(tcp, udp bool) {
	if tcp && s.tcp != nil {
		s.tcp.Close()
		s.tcp, s.tcpServed = nil, false
	}
	if udp && s.udp != nil {
		s.udp.Close()
		s.udp, s.udpServed = nil, false
	}
}
