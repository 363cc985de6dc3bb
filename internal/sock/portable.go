package sock

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// portable is the network of every system but Linux.
type portable struct {
	memory  buffer.Budget
	workers sync.WaitGroup
}

func (n *portable) Streams(a, b Conn, waker Waker) (Stream, Stream, error) {
	first, _ := a.Net() // here all are package net's
	second, _ := b.Net()
	return newPortableStream(n, first, waker), newPortableStream(n, second, waker), nil
}

func (n *portable) Open(at netip.AddrPort) (Door, netip.AddrPort, error) {
	l, at, err := listenTCP(at, func(uintptr) {}) // each connection is prepared when it is adopted
	if err != nil {
		return nil, at, err
	}
	return portableDoor{n, l}, at, nil
}

func (*portable) ConnectAtOnce(netip.AddrPort) (Conn, error) { return nil, nil }

type portableDoor struct {
	network  *portable
	listener *net.TCPListener
}

func (d portableDoor) Start(g Greeter) error {
	d.network.workers.Go(func() {
		for pause := backoff(0); ; {
			switch c, err := d.listener.AcceptTCP(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				g.Failed(err)
				time.Sleep(pause.next())
			default:
				pause = 0
				g.Accept(Adopt(c))
			}
		}
	})
	return nil
}

// LimitSegments does nothing, since other systems size their buffers otherwise.
func (portableDoor) LimitSegments(bool) {}

func (d portableDoor) Close() { _ = d.listener.Close() }

func (n *portable) Listen(c *net.UDPConn) (Packets, error) {
	p := newPortablePackets(n, c)
	if err := askForDestinations(c); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (n *portable) Dial(to netip.AddrPort) (Packets, error) {
	c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, err
	}
	return newPortablePackets(n, c), nil
}

func (n *portable) NewAlarm(waker Waker) Alarm { return &portableAlarm{waker: waker} }

func (n *portable) Descriptors() int { return 0 }

func (n *portable) Close() { n.workers.Wait() }

// askForDestinations has a wildcard socket say where each datagram was sent to.
func askForDestinations(c *net.UDPConn) (err error) {
	local, _ := c.LocalAddr().(*net.UDPAddr)
	if !local.IP.IsUnspecified() {
		return nil
	}
	raw, _ := c.SyscallConn() // fails only for the zero conn
	if closed := raw.Control(func(fd uintptr) { err = enablePacketInfo(fd, local.IP.To4() == nil) }); closed != nil {
		return closed
	}
	return err
}
