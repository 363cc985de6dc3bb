package sock

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// portable is the network of every system but Linux.
type portable struct {
	memory  buffer.Budget
	workers sync.WaitGroup
}

func (n *portable) Stream(c Conn, waker Waker, _ Stream) (Stream, error) {
	if secured, ok := c.(tlsConn); ok {
		return newPortableStream(n, secured, NoError, waker), nil
	}
	conn, _ := c.(netConn)            // here all others are package net's
	raw, _ := conn.conn.SyscallConn() // fails only for the zero conn
	_ = raw.Control(limitUnsent)      // closed: a read says so
	return newPortableStream(n, conn, conn.fault, waker), nil
}

func (n *portable) ListenTCP(at netip.AddrPort) (Listener, netip.AddrPort, error) {
	l, at, err := listenTCP(at, func(uintptr) {}) // each connection is prepared when it is adopted
	if err != nil {
		return nil, at, err
	}
	return &portableDoor{network: n, listener: l}, at, nil
}

func (*portable) DialTCP(to netip.AddrPort, t Throttle) Handshake { return portableHandshake{to, t} }

type portableDoor struct {
	network   *portable
	listener  *net.TCPListener
	throttled atomic.Int32
}

func (d *portableDoor) Start(g AcceptHandler) error {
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

func (d *portableDoor) Throttle(t Throttle) {
	if raw, err := d.listener.SyscallConn(); err == nil && d.throttled.Swap(int32(t)) != int32(t) {
		_ = raw.Control(func(fd uintptr) { throttle(fd, t, AddrPort(d.listener.Addr()).Addr().IsLoopback()) }) // closed: nobody comes
	}
}

func (d *portableDoor) Close() { _ = d.listener.Close() }

func (n *portable) AdoptUDP(c *net.UDPConn) (PacketConn, error) {
	p := newPortablePackets(n, c)
	if err := askForPacketInfo(c); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (n *portable) DialUDP(to netip.AddrPort, hopLimit int) (PacketConn, error) {
	c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, err
	}
	p := newPortablePackets(n, c)
	_ = p.raw.Control(func(fd uintptr) { // it is open
		setHopLimit(fd, to.Addr().Is6(), hopLimit)
		reportRefusals(fd)
	})
	return p, nil
}

func (n *portable) NewAlarm(waker Waker) Alarm { return &portableAlarm{waker: waker} }

func (n *portable) Descriptors() int { return 0 }

func (n *portable) Close() { n.workers.Wait() }

// askForPacketInfo has a socket tell the hop limit of each datagram, and on a wildcard
// address where it was sent to.
func askForPacketInfo(c *net.UDPConn) (err error) {
	local, _ := c.LocalAddr().(*net.UDPAddr)
	raw, _ := c.SyscallConn() // fails only for the zero conn
	closed := raw.Control(func(fd uintptr) {
		askForHopLimit(fd)
		if local.IP.IsUnspecified() {
			err = enablePacketInfo(fd, local.IP.To4() == nil)
		}
	})
	return errors.Join(closed, err)
}
