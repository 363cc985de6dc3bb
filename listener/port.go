package listener

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/hostaddr"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/relay"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// rebindInterval is how often a port that cannot be reopened after an outage is tried again.
const rebindInterval = 250 * time.Millisecond

// A port holds a listener's listening sockets. The state "refuse" closes them, and they are reopened afterwards.
type port struct {
	// These are read on the data path, which does not take mu.
	binding   atomic.Pointer[hostaddr.Binding]
	accepting atomic.Pointer[sock.Listener] // the TCP socket that was started last

	// mu guards the fields below. Host.Bind holds it for several ports at once, and nothing else does.
	mu sync.Mutex
	endpoint
	sockets
	stopped   bool
	err       error // why the port cannot be reopened
	retry     *time.Timer
	unprotect func() // undoes Host.Protect; nil for a port without TCP
}

// An endpoint says where a port should be open, and for which protocols.
type endpoint struct {
	configured       string // host:port, as it was given
	addr             netip.AddrPort
	wantTCP, wantUDP bool
}

func (e *endpoint) socketCount() (n int) {
	for _, wanted := range [...]bool{e.wantTCP, e.wantUDP} {
		if wanted {
			n++
		}
	}
	return n
}

// sockets are a port's listening sockets. Each is nil while it is not open.
type sockets struct {
	tcp                    sock.Listener
	udp                    sock.PacketConn
	tcpStarted, udpStarted bool
}

// open binds the sockets that e wants and that are not open yet. Every listening socket is
// made here. If e's port number is 0, the first socket picks it, and e is updated.
func (s *sockets) open(network sock.Network, e *endpoint) (err error) {
	if e.wantTCP && s.tcp == nil {
		if s.tcp, e.addr, err = network.ListenTCP(e.addr); err != nil {
			return err
		}
	}
	if !e.wantUDP || s.udp != nil {
		return nil
	}
	udp, err := net.ListenUDP(sock.NetworkOf("udp", e.addr), net.UDPAddrFromAddrPort(e.addr))
	if err == nil {
		e.addr = sock.AddrPort(udp.LocalAddr())
		s.udp, err = network.AdoptUDP(udp)
	}
	return err
}

func (s *sockets) close(tcp, udp bool) {
	if tcp && s.tcp != nil {
		s.tcp.Close()
		s.tcp, s.tcpStarted = nil, false
	}
	if udp && s.udp != nil {
		s.udp.Close()
		s.udp, s.udpStarted = nil, false
	}
}

// Addr returns the address that l is bound to. If port 0 was asked for, it has the port that was picked.
func (l *Listener) Addr() netip.AddrPort {
	l.port.mu.Lock()
	defer l.port.mu.Unlock()
	return l.port.addr
}

// PortError returns why the port could not be reopened after an outage, or nil. The listener keeps trying.
func (l *Listener) PortError() error {
	l.port.mu.Lock()
	defer l.port.mu.Unlock()
	return l.port.err
}

// syncPort opens or closes the sockets, as the policy says. If another program has taken
// the port while it was closed, syncPort tries again later.
func (l *Listener) syncPort() {
	p := &l.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retry != nil {
		p.retry.Stop()
	}
	p.err = nil
	switch s := l.settings.Load(); {
	case s == nil || p.stopped:
	case s.relay.Policy.Refusing():
		p.close(true, true)
	default:
		if p.err = l.startSockets(); p.err != nil {
			l.env.Stats.Warn(p.err)
			p.retry = time.AfterFunc(rebindInterval, l.syncPort)
		}
	}
}

// startSockets opens any socket that is closed, and starts to accept on it. It needs port.mu.
func (l *Listener) startSockets() error {
	p := &l.port
	err := p.open(l.env.Network, &p.endpoint)
	if p.tcp != nil {
		p.accepting.Store(new(p.tcp))
		l.setAcceptSizing(relay.SocketSizing(l.env.Stats.Up.Shaper, shaper.Client{}, nil))
	}
	if p.tcp != nil && !p.tcpStarted {
		p.tcpStarted = true
		if err := p.tcp.Start(acceptHandler{l}); err != nil {
			p.close(true, false)
			return err
		}
	}
	if p.udp != nil && !p.udpStarted {
		p.udpStarted = true
		l.env.ReplySocket.Store(new(p.udp))
		if err = p.udp.Start(udpReceiver{l}); err != nil {
			p.close(false, true)
		}
	}
	return err
}

// setAcceptSizing sets the segment size of the connections that are accepted from now on.
func (l *Listener) setAcceptSizing(t sock.Sizing) {
	if !t.Active() && l.settings.Load().SlowUploads {
		t = sock.Sizing{Quantum: fault.SegmentSize}
	}
	(*l.port.accepting.Load()).SetSizing(t)
}

// stop closes the TCP socket for good. The UDP socket stays open for the remaining flows, unless closeUDP is set.
func (p *port) stop(closeUDP bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.close(true, closeUDP)
}

// release takes a closed port out of the host's budget and its list of own ports.
func (p *port) release(h *Host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h.budget.AddListeningSockets(-p.socketCount())
	if p.unprotect != nil {
		p.unprotect()
	}
}
