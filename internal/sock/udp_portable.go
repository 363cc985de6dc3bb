package sock

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// A portablePacketConn implements [PacketConn] with a goroutine that reads one datagram at a time.
type portablePacketConn struct {
	network *portableNetwork
	conn    *net.UDPConn
	raw     syscall.RawConn
	dialed  bool

	// Only the reading goroutine uses the remaining fields.
	control [controlSize]byte
	run     [1][]byte
	drops   dropCounter
}

func (n *portableNetwork) AdoptUDP(c *net.UDPConn) (PacketConn, error) {
	if err := requestPacketInfo(c); err != nil {
		_ = c.Close()
		return nil, err
	}
	return newPortablePacketConn(n, c), nil
}

func (n *portableNetwork) DialUDP(to netip.AddrPort, hopLimit int) (PacketConn, error) {
	c, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, err
	}
	p := newPortablePacketConn(n, c)
	_ = p.raw.Control(func(fd uintptr) { // The socket was just opened, so Control cannot fail.
		setHopLimit(fd, to.Addr().Is6(), hopLimit)
		enableICMPErrors(fd)
	})
	return p, nil
}

func newPortablePacketConn(n *portableNetwork, c *net.UDPConn) *portablePacketConn {
	// Errors are ignored, because the default buffer sizes work too. They only overflow sooner.
	_, _ = c.SetReadBuffer(udpBufferSize), c.SetWriteBuffer(udpBufferSize)
	p := &portablePacketConn{network: n, conn: c, dialed: c.RemoteAddr() != nil}
	p.raw, _ = c.SyscallConn() // SyscallConn fails only for a zero value.
	return p
}

func (p *portablePacketConn) Start(r Receiver) error {
	p.network.workers.Go(func() {
		for {
			if err := p.receive(r); errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil && isICMPError(err) {
				r.ICMPError(err)
			}
		}
	})
	return nil
}

// receive waits for one datagram and passes it to r. It holds no buffer while it waits.
func (p *portablePacketConn) receive(r Receiver) error {
	if err := awaitReadable(p.raw); errors.Is(err, net.ErrClosed) {
		return err
	} else if err != nil {
		r.ICMPError(err) // Windows reports an ICMP error here, and may not repeat it in the read.
	}
	b := buffer.Get(buffer.DefaultSize)
	defer b.Put()
	n, controlLen, _, remote, err := p.conn.ReadMsgUDPAddrPort(b.Bytes, p.control[:])
	if err != nil {
		return err
	}
	var from Peer
	info := parseControl(p.control[:controlLen])
	if !p.dialed {
		from = Peer{Remote: remote, Local: info.local}
	}
	p.run[0] = b.Bytes[:n]
	r.Receive(from, info.hopLimit, p.run[:])
	p.run[0] = nil
	err = p.raw.Control(func(fd uintptr) { n = p.drops.sinceLastCall(fd) })
	if err == nil && n > 0 {
		r.Dropped(n)
	}
	return err
}

func (p *portablePacketConn) Send(to Peer, datagrams [][]byte) Sent {
	control := appendSource(nil, to.Local)
	return sendEach(datagrams, func(d []byte) error { return p.sendOne(to, control, d) })
}

// sendEach passes the datagrams to write one at a time, and retries a write that fails. It stops at the
// first write that times out.
func sendEach(datagrams [][]byte, write func([]byte) error) (sent Sent) {
	for _, d := range datagrams {
		for range maxSendAttempts {
			if err := write(d); err == nil {
				sent.Datagrams++
				sent.Bytes += len(d)
				break
			} else if os.IsTimeout(err) {
				return sent // The send buffer is full. Drop the rest, since waiting would delay other flows.
			}
		}
	}
	return sent
}

func (p *portablePacketConn) sendOne(to Peer, control, d []byte) (err error) {
	_ = p.conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond)) // If the socket is closed, the write reports the error.
	switch {
	case p.dialed:
		_, err = p.conn.Write(d)
	case control == nil:
		_, err = p.conn.WriteToUDPAddrPort(d, to.Remote)
	default:
		_, _, err = p.conn.WriteMsgUDPAddrPort(d, control, to.Remote)
	}
	return err
}

func (p *portablePacketConn) Close() { _ = p.conn.Close() }
