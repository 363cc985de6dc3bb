package sock

import (
	"net"
	"net/netip"
	"sync"

	"github.com/weir/weir/internal/buffer"
)

// portable is the network of every system but Linux.
type portable struct {
	memory  buffer.Budget
	workers sync.WaitGroup
}

func (n *portable) Streams(a, b *net.TCPConn, waker Waker) (Stream, Stream, error) {
	return newPortableStream(n, a, waker), newPortableStream(n, b, waker), nil
}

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
