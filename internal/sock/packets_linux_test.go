package sock

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/probe"
)

func sized(sizes ...int) (datagrams [][]byte) {
	for i, size := range sizes {
		datagrams = append(datagrams, bytes.Repeat([]byte{byte(i)}, size))
	}
	return datagrams
}

func TestNextTrain(t *testing.T) {
	for _, test := range []struct {
		sizes            []int
		maxSegment, want int
	}{
		{[]int{5, 5, 5}, 9, 3},
		{[]int{5, 5, 3, 3}, 9, 3},
		{[]int{5, 6}, 9, 1},
		{[]int{5, 0}, 9, 1},
		{[]int{0, 0}, 9, 1},
		{[]int{5, 5}, 4, 1},
		{slices.Repeat([]int{1}, 100), 9, 64},
		{slices.Repeat([]int{1200}, 100), 1200, 54},
	} {
		if got := len(nextTrain(sized(test.sizes...), test.maxSegment)); got != test.want {
			t.Errorf("%v with segments up to %d: a train of %d, want %d", test.sizes, test.maxSegment, got, test.want)
		}
	}
}

// pair returns a dialed socket of the fast path, and a plain one that it sends to.
func pair(t *testing.T, ip string) (*packets, *net.UDPConn) {
	t.Helper()
	receiver, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(ip)})
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = receiver.Close() })
	_, _ = receiver.SetReadBuffer(socketBuffer), receiver.SetDeadline(time.Now().Add(time.Minute))
	network, err := NewNetwork(0, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(network.Close)
	sender, err := network.DialUDP(receiver.LocalAddr().(*net.UDPAddr).AddrPort(), 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sender.Close)
	return sender.(*packets), receiver
}

func wantReceived(t *testing.T, receiver *net.UDPConn, want [][]byte) {
	t.Helper()
	buf := make([]byte, 1<<16)
	for i, d := range want {
		if n, err := receiver.Read(buf); !bytes.Equal(buf[:n], d) {
			t.Fatalf("datagram %d has %d bytes, want %d: %v", i, n, len(d), err)
		}
	}
}

func TestTrainsThatThePathRefusesGoSingly(t *testing.T) {
	sender, receiver := pair(t, "::1")
	if err := unix.SetsockoptInt(sender.fd, unix.IPPROTO_IPV6, unix.IPV6_MTU, 1280); err != nil {
		t.Fatal(err)
	}
	datagrams := sized(100, 100, 1400, 1400, 1400, 100, 100)
	if sent := sender.Send(Peer{}, datagrams); sent != (Sent{7, 4600}) || sender.maxSegment.Load() != 1399 {
		t.Errorf("sent %+v, and segments may now have %d bytes", sent, sender.maxSegment.Load())
	}
	wantReceived(t, receiver, datagrams)
}

func TestSendGoesOnAfterADatagramThatCannotGo(t *testing.T) {
	sender, receiver := pair(t, "127.0.0.1")
	var sizes []int
	for size := range 2*outboxSize + 1 { // rising, so each is a message
		sizes = append(sizes, size)
	}
	sizes[70] = 65520 // IPv6 can bring one that IPv4 cannot take
	datagrams := sized(sizes...)
	if sent := sender.Send(Peer{}, datagrams); sent.Datagrams != len(sizes)-1 {
		t.Errorf("sent %+v", sent)
	}
	wantReceived(t, receiver, slices.Delete(datagrams, 70, 71))
}

func TestAStaleRefusalEatsNoDatagram(t *testing.T) {
	sender, gone := pair(t, "127.0.9.1")
	_ = gone.Close()
	sender.Send(Peer{}, sized(1)) // nothing reads the error that this brings

	got := make(chan int, 1)
	server, err := probe.Serve(gone.LocalAddr().String(), probe.Handlers{UDP: func(_ *net.UDPConn, _ netip.AddrPort, d []byte) { got <- len(d) }})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if sent := sender.Send(Peer{}, sized(2)); sent.Datagrams != 1 || <-got != 2 {
		t.Errorf("sent %+v", sent)
	}
}

func TestWakesThatBringNothingStartNoGathering(t *testing.T) {
	var p pace
	for i := range time.Duration(10_000) {
		if p.judge(time.Unix(1, 0).Add(i*20*time.Microsecond), haul{}) {
			t.Fatal("it gathers, and would never stop")
		}
	}
}

func TestGatheringSuitsAFloodButNotADialogue(t *testing.T) {
	// gathered returns the part of ten seconds that is spent gathering, for a
	// sender of so many datagrams in each pause, or one in 20 µs otherwise.
	gathered := func(inPause, size int) float64 {
		var p pace
		var total time.Duration
		start := time.Unix(1, 0)
		for now := start; now.Sub(start) < 10*time.Second; {
			step, got := 20*time.Microsecond, haul{1, size}
			if p.gathering {
				step, got = gatherPause, haul{inPause, inPause * size}
				total += step
			}
			now = now.Add(step)
			p.judge(now, got)
		}
		return total.Seconds() / 10
	}
	if flood, dialogue, trains := gathered(15, 1200), gathered(1, 1200), gathered(15, 60_000); flood < 0.99 || dialogue > 0.02 || trains > 0 {
		t.Errorf("gathering takes %.3f of a flood, %.3f of a dialogue and %.3f of trains", flood, dialogue, trains)
	}
}
