package sock

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// portablePackets reads one datagram at a time, on a goroutine.
type portablePackets struct {
	network *portable
	conn    *net.UDPConn
	raw     syscall.RawConn
	dialed  bool

	// The reading goroutine's own.
	control [controlSize]byte
	run     [1][]byte
	drops   dropCounter
}

func newPortablePackets(n *portable, c *net.UDPConn) *portablePackets {
	// A refusal leaves the default sizes, which only drop sooner.
	_, _ = c.SetReadBuffer(socketBuffer), c.SetWriteBuffer(socketBuffer)
	p := &portablePackets{network: n, conn: c, dialed: c.RemoteAddr() != nil}
	p.raw, _ = c.SyscallConn() // fails only for the zero conn
	return p
}

func (p *portablePackets) Start(r Receiver) error {
	p.network.workers.Go(func() {
		for {
			if err := p.receive(r); errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil && isRefusal(err) {
				r.Refused(err)
			}
		}
	})
	return nil
}

func (p *portablePackets) receive(r Receiver) error {
	if err := awaitReadable(p.raw); errors.Is(err, net.ErrClosed) {
		return err
	} else if err != nil {
		r.Refused(err) // Windows reports it here, and may not do so again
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
	err = p.raw.Control(func(fd uintptr) { n = p.drops.news(fd) })
	if err == nil && n > 0 {
		r.Dropped(n)
	}
	return err
}

func (p *portablePackets) Send(to Peer, datagrams [][]byte) (sent Sent) {
	control := appendSource(nil, to.Local)
	for _, d := range datagrams {
		var err error
		for range sendTries {
			if err = p.sendOne(to, control, d); err == nil {
				sent.Datagrams++
				sent.Bytes += len(d)
				break
			}
		}
		if os.IsTimeout(err) {
			break // the interface is behind, and waiting would hold up other flows
		}
	}
	return sent
}

func (p *portablePackets) sendOne(to Peer, control, d []byte) (err error) {
	_ = p.conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond)) // closed: the write says so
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

func (p *portablePackets) Close() { _ = p.conn.Close() }
