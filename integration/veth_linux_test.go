package integration

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/probe"
)

// Loopback's large MTU hides what a real interface does to trains of datagrams.
func TestTwoHostsOverASmallMTU(t *testing.T) {
	onEachPath(t, func(t *testing.T, p path) {
		near, far := fmt.Sprint("weir-near-", os.Getpid(), p), fmt.Sprint("weir-far-", os.Getpid(), p)
		ip := func(args string) error {
			if out, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput(); err != nil {
				return fmt.Errorf("ip %s: %w: %s", args, err, out)
			}
			return nil
		}
		for _, name := range []string{near, far} {
			if err := ip("netns add " + name); err != nil {
				t.Skip("this needs root and iproute2:", err)
			}
			t.Cleanup(func() { must(t, ip("netns delete "+name)) })
		}
		must(t, ip("link add v netns "+near+" mtu 1280 type veth peer v netns "+far+" mtu 1280"))
		for i, name := range []string{near, far} {
			must(t, ip(fmt.Sprintf("-n %s address add 192.0.2.%d/24 dev v", name, i+1)))
			must(t, ip(fmt.Sprintf("-n %s address add 2001:db8::%d/64 dev v nodad", name, i+1)))
			must(t, ip("-n "+name+" link set v up"))
			must(t, ip("-n "+name+" link set lo up")) // by which Go learns that there is IPv6
		}

		// This goroutine's sockets are the near host's. Its thread ends with it.
		runtime.LockOSThread()
		namespace, err := os.Open("/run/netns/" + near)
		must(t, err)
		defer namespace.Close()
		must(t, unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET))

		for here, there := range map[string]string{"192.0.2.1": "192.0.2.2", "2001:db8::1": "2001:db8::2"} {
			upstream := serveAt(t, net.JoinHostPort(here, "0"), probe.Echo).Addr
			args := p.arguments(t, upstream, `listen = ":0"`, `protocol = "both"`, `rate = "200mbit"`, `delay = "5ms"`)
			w := launch(t, "ip", append([]string{"netns", "exec", far, weirBinary}, args...)...)
			_, port, _ := net.SplitHostPort(w.address)
			w.address = net.JoinHostPort(there, port)

			const size = 5 << 20
			conn := w.dial(t)
			go func() { _, _ = sendPattern(conn, size), conn.CloseWrite() }()
			readPattern(conn).wantWhole(t, size)

			flow, reply := w.dialUDP(t), make([]byte, 1<<16)
			for _, size := range []int{1200, 1400, 1200, 9000, 100, 1232, 1253} {
				const burst = 6
				for i := range byte(burst) {
					send(t, flow, bytes.Repeat([]byte{i}, size))
				}
				seen := make(map[byte]bool) // two cores may reorder them on a veth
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
