package sock

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/probe"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestListenerOptionsAreSetBeforeListen(t *testing.T) {
	listening := -1
	l, _, err := listenTCP(netip.MustParseAddrPort("127.0.0.1:0"), func(fd uintptr) {
		listening, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	})
	must(t, err)
	defer l.Close()
	if listening != 0 {
		t.Errorf("SO_ACCEPTCONN was %d, so an early client would lack the options", listening)
	}
}

// Under gVisor, accepted sockets inherit no options. The test imitates that by clearing the listener's
// own options.
func TestAcceptedSocketGetsOptionsItDidNotInherit(t *testing.T) {
	network, err := NewNetwork(0, nil)
	must(t, err)
	defer network.Close()
	opened, at, err := network.ListenTCP(netip.MustParseAddrPort("127.0.0.1:0"))
	must(t, err)
	defer opened.Close()
	opened.(*listener).withFD(func(fd int) {
		setOption(fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{})
		setOption(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, int32(0))
	})
	accepted := make(acceptedConns, 1)
	must(t, opened.Start(accepted))
	for range 2 {
		client, err := probe.DialTCP(at.String(), "")
		must(t, err)
		c := <-accepted
		keepAlive, _ := unix.GetsockoptInt(c.(rawConn).fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE)
		c.Close(false)
		if _, err := client.Read(make([]byte, 1)); !reset.has(err) || keepAlive == 0 {
			t.Errorf("the client got %v, and SO_KEEPALIVE is %d", err, keepAlive)
		}
		must(t, client.Close())
	}
}

type acceptedConns chan Conn

func (a acceptedConns) Accept(c Conn) { a <- c }
func (acceptedConns) Failed(error)    {}
