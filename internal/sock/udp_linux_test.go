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

func datagramsOfSizes(sizes ...int) (datagrams [][]byte) {
	for i, size := range sizes {
		datagrams = append(datagrams, bytes.Repeat([]byte{byte(i)}, size))
	}
	return datagrams
}

func TestNextGSOBatch(t *testing.T) {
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
		if got := len(nextGSOBatch(datagramsOfSizes(test.sizes...), test.maxSegment)); got != test.want {
			t.Errorf("%v with segments up to %d: a batch of %d, want %d", test.sizes, test.maxSegment, got, test.want)
		}
	}
}

// newUDPPair returns a dialed socket of the native network, and the socket of package net that it
// sends to.
func newUDPPair(t *testing.T, ip string) (*packetConn, *net.UDPConn) {
	t.Helper()
	receiver, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(ip)})
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = receiver.Close() })
	_, _ = receiver.SetReadBuffer(udpBufferSize), receiver.SetDeadline(time.Now().Add(time.Minute))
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
	return sender.(*packetConn), receiver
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

func TestRejectedGSOBatchIsSentAsSingleDatagrams(t *testing.T) {
	sender, receiver := newUDPPair(t, "::1")
	if err := unix.SetsockoptInt(sender.fd, unix.IPPROTO_IPV6, unix.IPV6_MTU, 1280); err != nil {
		t.Fatal(err)
	}
	datagrams := datagramsOfSizes(100, 100, 1400, 1400, 1400, 100, 100)
	if sent := sender.Send(Peer{}, datagrams); sent != (Sent{7, 4600}) || sender.maxSegment.Load() != 1399 {
		t.Errorf("sent %+v, and segments may now have %d bytes", sent, sender.maxSegment.Load())
	}
	wantReceived(t, receiver, datagrams)
}

func TestSendContinuesAfterAnOversizedDatagram(t *testing.T) {
	sender, receiver := newUDPPair(t, "127.0.0.1")
	var sizes []int
	for size := range 2*maxSendMessages + 1 { // Rising sizes cannot form a GSO batch.
		sizes = append(sizes, size)
	}
	sizes[70] = 65520 // This size is valid in IPv6 but too large for IPv4.
	datagrams := datagramsOfSizes(sizes...)
	if sent := sender.Send(Peer{}, datagrams); sent.Datagrams != len(sizes)-1 {
		t.Errorf("sent %+v", sent)
	}
	wantReceived(t, receiver, slices.Delete(datagrams, 70, 71))
}

func TestEarlierICMPErrorLosesNoDatagram(t *testing.T) {
	sender, gone := newUDPPair(t, "127.0.9.1")
	_ = gone.Close()
	sender.Send(Peer{}, datagramsOfSizes(1)) // The resulting ICMP error stays pending on the socket.

	got := make(chan int, 1)
	server, err := probe.Serve(gone.LocalAddr().String(), probe.Handlers{UDP: func(_ *net.UDPConn, _ netip.AddrPort, d []byte) { got <- len(d) }})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if sent := sender.Send(Peer{}, datagramsOfSizes(2)); sent.Datagrams != 1 || <-got != 2 {
		t.Errorf("sent %+v", sent)
	}
}

func TestEmptyReadsDoNotStartCoalescing(t *testing.T) {
	var p trafficStats
	for i := range time.Duration(10_000) {
		if p.update(time.Unix(1, 0).Add(i*20*time.Microsecond), batchSize{}) {
			t.Fatal("empty reads started coalescing, which would never stop")
		}
	}
}

func TestCoalescingAppliesToAFloodButNotToRequestResponse(t *testing.T) {
	// coalesced returns the fraction of ten seconds that a socket spends coalescing. The sender sends
	// one datagram every 20 µs, or perInterval datagrams in each coalesceInterval while reads are
	// coalesced.
	coalesced := func(perInterval, size int) float64 {
		var p trafficStats
		var total time.Duration
		start := time.Unix(1, 0)
		for now := start; now.Sub(start) < 10*time.Second; {
			step, got := 20*time.Microsecond, batchSize{1, size}
			if p.coalescing {
				step, got = coalesceInterval, batchSize{perInterval, perInterval * size}
				total += step
			}
			now = now.Add(step)
			p.update(now, got)
		}
		return total.Seconds() / 10
	}
	if flood, requestResponse, gsoBatches := coalesced(15, 1200), coalesced(1, 1200), coalesced(15, 60_000); flood < 0.99 || requestResponse > 0.02 || gsoBatches > 0 {
		t.Errorf("the fraction of time spent coalescing is %.3f for a flood, %.3f for request-response and %.3f for GSO batches", flood, requestResponse, gsoBatches)
	}
}
