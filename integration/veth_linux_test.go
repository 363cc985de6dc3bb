package integration

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
)

func TestTwoHostsOverASmallMTU(t *testing.T) {
	onTwoHosts(t, func(t *testing.T, far farSide) {
		for nearAddress, farAddress := range map[string]string{nearHost: farHost, nearHost6: farHost6} {
			upstream := serveAt(t, net.JoinHostPort(nearAddress, "0"), probe.Echo).Addr
			w := far.startWithAdmin(t, farProxy(upstream, `protocol = "both"`, `rate = "200mbit"`, `delay = "5ms"`))
			w.address = net.JoinHostPort(farAddress, portOf(w.address))

			const size = 5 << 20
			conn := w.dial(t)
			go func() { _, _ = sendPattern(conn, size), conn.CloseWrite() }()
			readPattern(conn).wantComplete(t, size)

			flow, reply := w.dialUDP(t), make([]byte, 1<<16)
			for _, size := range []int{1200, 1400, 1200, 9000, 100, 1232, 1253} {
				const burst = 6
				for i := range byte(burst) {
					send(t, flow, bytes.Repeat([]byte{i}, size))
				}
				seen := make(map[byte]bool) // On a veth, two cores may reorder the datagrams.
				for range burst {
					n, err := flow.Read(reply)
					if err != nil || seen[reply[0]] || !bytes.Equal(reply[:n], bytes.Repeat(reply[:1], size)) {
						t.Fatalf("one of %d bytes came back with %d: %v", size, n, err)
					}
					seen[reply[0]] = true
				}
			}
		}
	})
}

func TestDataBeforeAResetCrossesAVeth(t *testing.T) {
	onTwoHosts(t, func(t *testing.T, far farSide) {
		upstream := serveAt(t, nearHost+":0", probe.Handlers{TCP: sayBusyAndReset}).Addr
		wantBusyAndReset(t, far.startWithAdmin(t, farProxy(upstream)))
		wantBusyAndReset(t, far.startWithAdmin(t, farProxy(byName(upstream))))
	})
}

func TestAReplyLeavesFromALinkLocalAddress(t *testing.T) {
	onTwoHosts(t, func(t *testing.T, far farSide) {
		w := far.startWithAdmin(t, farProxy(serveAt(t, nearHost+":0", probe.Echo).Addr, `protocol = "both"`))
		w.address = net.JoinHostPort("fe80::2%v", portOf(w.address))
		echoes(t, w.dialUDP(t), "a datagram")
		echoes(t, w.dial(t), "a stream")
	})
}

func TestAFlowFollowsItsUpstreamsName(t *testing.T) {
	onTwoHosts(t, func(t *testing.T, far farSide) {
		answer := func(name string) probe.Handlers {
			return probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
				if string(d) != "ack" {
					probe.Echo.UDP(socket, from, []byte(name))
				}
			}}
		}
		first := serveAt(t, nearHost+":0", answer("first"))
		port := portOf(first.Addr)
		second := serveAt(t, "192.0.2.2:"+port, answer("second"))
		serveAt(t, "192.0.2.3:"+port, answer("third"))
		m := far.startWithAdmin(t, farProxy(byName(first.Addr), udp))
		flow := m.dialUDP(t)
		awaitAnswer := func(want string) {
			reply := make([]byte, 100)
			must(t, m.Await(func() bool {
				send(t, flow, []byte("?"))
				must(t, flow.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
				n, _ := flow.Read(reply)
				return string(reply[:n]) == want
			}))
		}
		awaitAnswer("first")

		// A pause after a datagram that needs no answer is not a failure of the server.
		far.setAddress(t, "192.0.2.2")
		send(t, flow, []byte("ack"))
		time.Sleep(6 * time.Second) // Go caches the hosts file for 5 s.
		for range 2 {
			awaitAnswer("first")
			time.Sleep(1500 * time.Millisecond)
		}

		first.Close() // Its host now answers with ICMP port unreachable.
		awaitAnswer("second")

		far.setAddress(t, "192.0.2.3")
		second.Close()
		serveAt(t, second.Addr, probe.Handlers{}) // This server never answers.
		awaitAnswer("third")
		if opened := m.status(t).Proxies[0].Opened; opened != 1 {
			t.Errorf("there were %d flows", opened)
		}
	})
}

func TestARemoteClientReachesTheHostOnlyIfThatIsAllowed(t *testing.T) {
	onTwoHosts(t, func(t *testing.T, far farSide) {
		// Another weir stands for a service on the far host's loopback.
		origin := serveAt(t, nearHost+":0", probe.Echo).Addr
		service := portOf(far.startWithAdmin(t, farProxy(origin)).address)
		for _, allowed := range []bool{false, true} {
			m := far.startWithAdmin(t, farProxy("forward", `allow = "192.0.2.0/24"`, fmt.Sprint("forward_to_host = ", allowed)))
			for target, want := range map[string]bool{
				byName(origin): true, farHost + ":" + service: true,
				"127.0.0.1:" + service: allowed, "localhost:" + service: allowed, ":" + service: false, "0.0.0.0:" + service: allowed,
				"[::1]:" + service: allowed, "[::ffff:127.0.0.9]:" + service: allowed, "[fe80::2%v]:" + service: allowed,
				m.admin: false, m.address: false, "[" + farHost6 + "]:" + portOf(m.address): false, "127.0.0.1:" + portOf(m.address): false,
			} {
				conn := m.dial(t)
				fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\n\r\n", target)
				status := make([]byte, len("HTTP/1.1 200"))
				_, err := io.ReadFull(conn, status)
				if must(t, err); strings.HasSuffix(string(status), "200") != want {
					t.Errorf("with forward_to_host = %t, %s got %s", allowed, target, status)
				}
			}
		}
	})
}

// farProxy returns the table of a proxy on every interface.
func farProxy(upstream string, lines ...string) string {
	return fmt.Sprintf("[proxy.p]\nlisten = \":0\"\nupstream = %q\n%s\n", upstream, strings.Join(lines, "\n"))
}
