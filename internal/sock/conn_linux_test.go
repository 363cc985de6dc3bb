package sock

import (
	"net"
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

func TestADoorIsPreparedBeforeItListens(t *testing.T) {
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

func TestConnectingAtOnceKeepsTheWordsBeforeAReset(t *testing.T) {
	server, err := probe.Serve("127.0.0.1:0", probe.Handlers{TCP: func(c *net.TCPConn) {
		_, _ = c.Write([]byte("421 busy"))
		_ = c.SetLinger(0)
		_ = c.Close()
	}})
	must(t, err)
	defer server.Close()
	for range 500 {
		c, err := new(native).ConnectAtOnce(netip.MustParseAddrPort(server.Addr))
		must(t, err)
		if c == nil { // the kernel has put the handshake off
			continue
		}
		fd, _ := descriptor(c)
		must(t, unix.SetNonblock(fd, false))
		words := make([]byte, 100)
		n, err := unix.Read(fd, words)
		c.Close(false)
		if got := string(words[:max(0, n)]); got != "421 busy" {
			t.Fatalf("read %q and %v", got, err)
		}
	}
}
