package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

const datagramSize = 1200

// A udpStream is the traffic of one sender through a testbed.
type udpStream struct {
	*testbed
	tally probe.Tally
	// finish stops the sender, and returns the number of datagrams that it sent.
	finish func() int64
}

// startUDP starts a testbed and sends datagrams through it in one direction. If the sender uses GSO,
// the receiver uses GRO, as QUIC implementations do.
func (c contender) startUDP(w workload, m mode, sender probe.Sender) (*udpStream, error) {
	s := new(udpStream)
	take := func(_ netip.AddrPort, data []byte) { s.tally.Take(data, sender.Size) }
	clientAddress := make(chan netip.AddrPort, 1)
	var err error
	w.udp = true
	s.testbed, err = c.setUp(w, probe.Handlers{UDP: func(_ *net.UDPConn, from netip.AddrPort, data []byte) {
		if m == upload {
			take(from, data)
		} else {
			clientAddress <- from
		}
	}})
	if err != nil {
		return nil, err
	}
	client, err := probe.DialUDP(s.address, "")
	if err != nil {
		s.close()
		return nil, err
	}
	s.closeOnStop(client)

	from, to, out := client, s.upstream.UDP, io.Writer(client)
	if m == download {
		// This datagram creates the flow, and shows the upstream where to send. Loopback does not lose
		// it.
		_, _ = client.Write([]byte{0})
		from, to, out = to, from, probe.WriterTo(to, <-clientAddress)
		s.traffic.Go(func() { probe.ReadDatagrams(client, take) })
	}
	if sender.Batch > 1 {
		if err := enableGSO(from, to, sender.Size); err != nil {
			s.close()
			return nil, err
		}
	}
	sending, stop := context.WithCancel(s.done)
	sent := make(chan int64, 1)
	s.traffic.Go(func() { sent <- sender.Send(sending, out) })
	s.finish = func() int64 {
		stop()
		return <-sent
	}
	return s, nil
}

// senderAtTwice returns a sender that offers twice the rate. At low rates it sends small datagrams, so
// that there are enough of them to measure. At high rates it uses GSO, to leave a CPU core for the
// proxy.
func senderAtTwice(rate shaper.Rate) probe.Sender {
	size := min(datagramSize, int(rate/100))
	return probe.Sender{Size: size, PerSecond: 2 * float64(rate) / float64(size), Batch: int(8 * rate / shaper.Gbit)}
}

// udpRateError measures the worst rate error of UDP that is offered at twice the limit.
func udpRateError(c contender) ([]float64, error) {
	return worstError(c, rates[:len(rates)-1], func(rate shaper.Rate, m mode) (float64, error) {
		s, err := c.startUDP(workload{rate: rate, shared: true}, m, senderAtTwice(rate))
		if err != nil {
			return 0, err
		}
		defer s.close()
		got := s.measure(&s.tally.Meter)
		return s.tally.Rate(got.from, got.to), nil
	})
}

var reportedDrops = regexp.MustCompile(`up\.dropped=(\d+)`)

// udpOverload offers twice the limit to a queue of 50 ms. It measures the 99th percentile of the
// transit time, the datagrams that arrive out of order, and those that are neither delivered nor
// counted as dropped.
func udpOverload(c contender) ([]float64, error) {
	const rate = 10 * shaper.Mbit
	s, err := c.startUDP(workload{rate: rate, shared: true, queue: 50 * time.Millisecond}, upload, senderAtTwice(rate))
	if err != nil {
		return nil, err
	}
	defer s.close()
	time.Sleep(measureTime)
	sent := s.finish()
	if err := s.Signal(os.Interrupt); err != nil {
		return nil, err
	}
	s.Wait()
	report := reportedDrops.FindStringSubmatch(s.Output())
	if report == nil {
		return nil, fmt.Errorf("the output has no drop count:\n%s", s.Output())
	}
	dropped, err := strconv.ParseInt(report[1], 10, 64)
	received, reordered := s.tally.Counts()
	return []float64{milliseconds(s.tally.Wait(0.99)), float64(reordered), math.Abs(float64(sent - received - dropped))}, err
}

// forward sends datagrams through a proxy whose limit is never reached. It returns the measurement and
// the number of datagrams delivered.
func (c contender) forward(sender probe.Sender) (got measurement, datagrams float64, err error) {
	s, err := c.startUDP(workload{rate: unreachableRate}, upload, sender)
	if err != nil {
		return measurement{}, 0, err
	}
	defer s.close()
	got = s.measure(&s.tally.Meter)
	datagrams = float64(got.bytes) / float64(sender.Size)
	tracef("  %s delivered %.0f/s, median wait %s", c.name, datagrams/measureTime.Seconds(), s.tally.Wait(0.5))
	return got, datagrams, nil
}

// udpSingles measures the CPU microseconds per datagram, for datagrams that are sent one at a time.
func udpSingles(size int) measureFunc {
	return func(c contender) ([]float64, error) {
		got, datagrams, err := c.forward(probe.Sender{Size: size, PerSecond: 100_000, Spin: true})
		return []float64{float64(got.cpu.Microseconds()) / datagrams}, err
	}
}

// udpGSO measures the datagrams delivered per second when they are sent in GSO batches.
func udpGSO(c contender) ([]float64, error) {
	got, datagrams, err := c.forward(probe.Sender{Size: datagramSize, PerSecond: 3e6, Batch: 48})
	return []float64{datagrams / got.seconds()}, err
}

// A roundRobin is a writer that sends each datagram on the next of its sockets.
type roundRobin struct {
	sockets []*net.UDPConn
	next    int
}

func (t *roundRobin) Write(p []byte) (int, error) {
	t.next = (t.next + 1) % len(t.sockets)
	return t.sockets[t.next].Write(p)
}
