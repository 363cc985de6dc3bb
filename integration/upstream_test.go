package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/weir/weir/internal/probe"
)

// serveName starts an upstream that answers with its own address.
func serveName(t *testing.T, address string) *probe.Server {
	t.Helper()
	return serveAt(t, address, probe.Handlers{
		TCP: func(c *net.TCPConn) { fmt.Fprint(c, c.LocalAddr()) },
		UDP: func(socket *net.UDPConn, from netip.AddrPort, _ []byte) {
			probe.Echo.UDP(socket, from, []byte(socket.LocalAddr().String()))
		},
	})
}

// upstreamsByClient returns the upstream of each of 30 clients, which must be the same
// for both protocols.
func (w weir) upstreamsByClient(t *testing.T) (upstreams []string) {
	t.Helper()
	for client := range 30 {
		from := fmt.Sprint("127.0.1.", client+1)
		name, err := io.ReadAll(w.dialFrom(t, from))
		must(t, err)
		flow, reply := w.dialUDPFrom(t, from), make([]byte, 100)
		send(t, flow, []byte("?"))
		n, err := flow.Read(reply)
		must(t, err)
		if string(reply[:n]) != string(name) {
			return nil
		}
		upstreams = append(upstreams, string(name))
	}
	return upstreams
}

func TestClientsKeepTheirUpstreamAndFailOverWhileItIsDown(t *testing.T) {
	needsLinux(t)
	onEachPath(t, func(t *testing.T, p ioPath) {
		addresses := []string{reserveAddress(t), reserveAddress(t), reserveAddress(t)}
		var servers []*probe.Server
		for _, address := range addresses {
			servers = append(servers, serveName(t, address))
		}
		w := p.start(t, strings.Join(addresses, ","), `protocol = "both"`)
		before := w.upstreamsByClient(t)
		slices.Reverse(addresses)
		if other := p.start(t, strings.Join(addresses, ","), `protocol = "both"`).upstreamsByClient(t); before == nil || !slices.Equal(before, other) {
			t.Fatalf("one instance has %v, and another %v", before, other)
		}

		down := servers[slices.IndexFunc(servers, func(s *probe.Server) bool { return s.Addr == before[0] })]
		down.Close()
		during := w.upstreamsByClient(t)
		for i, was := range before {
			if during == nil || (during[i] == was) == (was == down.Addr) {
				t.Fatalf("without %s, %v became %v", down.Addr, before, during)
			}
		}

		serveName(t, down.Addr)
		for deadline := time.Now().Add(waitTimeout); !slices.Equal(w.upstreamsByClient(t), before); time.Sleep(2 * time.Second) {
			if time.Now().After(deadline) {
				t.Fatal("the clients did not go back")
			}
		}
	})
}

// serveProxyHeaderEcho starts an upstream that reports the contents of the PROXY header, and
// then echoes.
func serveProxyHeaderEcho(t *testing.T) string {
	t.Helper()
	return serveTCP(t, func(c *net.TCPConn) {
		in := bufio.NewReader(c)
		if h, err := proxyproto.Read(in); err == nil {
			fmt.Fprintf(c, "v%d %s %s ", h.Version, h.SourceAddr, h.DestinationAddr)
			_, _ = io.Copy(c, in)
		}
	})
}

// sendAndReadAll sends pieces one by one, half-closes, and returns the answer.
func sendAndReadAll(conn *net.TCPConn, pieces ...string) (string, error) {
	for _, piece := range pieces {
		_, _ = io.WriteString(conn, piece) // If the write fails, the read fails too.
		time.Sleep(10 * time.Millisecond)
	}
	_ = conn.CloseWrite()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func TestAProxyHeaderIsTakenFromTrustedSendersAndPassedOn(t *testing.T) {
	needsLinux(t)
	v2, err := proxyproto.HeaderProxyFromAddrs(2, &net.TCPAddr{IP: net.ParseIP("fd00::1"), Port: 1}, &net.TCPAddr{IP: net.ParseIP("fd00::2"), Port: 2}).Format()
	must(t, err)
	const v1 = "PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\n"
	long := strings.Repeat("x", 100_000)
	onEachPath(t, func(t *testing.T, p ioPath) {
		for _, version := range []string{"v1", "v2"} {
			w := p.start(t, serveProxyHeaderEcho(t), `accept_proxy_protocol = "127.0.0.1"`, `send_proxy_protocol = "`+version+`"`)
			untrusted, local := w.dialFrom(t, "127.0.0.2"), w.dial(t)
			for _, c := range []struct {
				conn   *net.TCPConn
				pieces []string
				want   string
			}{
				{local, []string{"PROXY UNKNOWN\r\nhi"}, fmt.Sprint(local.LocalAddr(), " ", w.address, " hi")},
				{w.dial(t), []string{v1 + long}, "10.0.0.1:1 10.0.0.2:2 " + long},
				{w.dial(t), []string{v1[:3], v1[3:20], v1[20:], "hi"}, "10.0.0.1:1 10.0.0.2:2 hi"},
				{w.dial(t), []string{string(v2[:9]), string(v2[9:]) + "hi"}, "[fd00::1]:1 [fd00::2]:2 hi"},
				{untrusted, []string{v1}, fmt.Sprint(untrusted.LocalAddr(), " ", w.address, " ", v1)},
			} {
				if got, err := sendAndReadAll(c.conn, c.pieces...); got != version+" "+c.want || err != nil {
					t.Errorf("%.60q got %.80q and %v, want %s %.80q", c.pieces, got, err, version, c.want)
				}
			}
		}
	})
}

func TestLimitsFollowTheClientInTheHeader(t *testing.T) {
	onEachPath(t, func(t *testing.T, p ioPath) {
		w := p.start(t, serve(t, probe.Echo), `accept_proxy_protocol = ["127.0.0.0/8"]`, `allow = ["10.0.0.0/24"]`, `admit.limit = "1/h"`)
		from := func(client string) string { return "PROXY TCP4 " + client + " 10.9.9.9 1 2\r\nhi" }
		for _, c := range []struct{ sent, want string }{
			{from("10.0.0.1"), "hi"}, {from("10.0.0.2"), "hi"}, {from("10.0.0.1"), ""}, {from("10.0.1.1"), ""}, {"GET / HTTP/1.0\r\n\r\n", ""},
		} {
			if got, _ := sendAndReadAll(w.dial(t), c.sent); got != c.want {
				t.Errorf("%q got %q", c.sent, got)
			}
		}
		if _, err := sendAndReadAll(w.dial(t)); err != nil {
			t.Errorf("an empty probe got %v", err)
		}
		if log := w.stop(t); !strings.Contains(log, "connections=2 refused.denied=1 refused.bad_header=1 refused.not_admitted=1 ") {
			t.Error("the counts are wrong")
		}
	})
}
