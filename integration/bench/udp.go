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

// A stream is one sender's datagrams through a rig.
type stream struct {
	*rig
	tally probe.Tally
	// finish stops the sender, and returns how many it sent.
	finish func() int64
}

// startUDP begins sending in one direction. A sender of trains gets a receiver
// of trains, as QUIC has both.
func (c contender) startUDP(w work, o order, sender probe.Sender) (*stream, error) {
	s := new(stream)
	take := func(_ netip.AddrPort, data []byte) { s.tally.Take(data, sender.Size) }
	greetings := make(chan netip.AddrPort, 1)
	var err error
	w.udp = true
	s.rig, err = c.setUp(w, probe.Handlers{UDP: func(_ *net.UDPConn, from netip.AddrPort, data []byte) {
		if o == upload {
			take(from, data)
		} else {
			greetings <- from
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
	s.closeLater(client)

	from, to, out := client, s.upstream.UDP, io.Writer(client)
	if o == download {
		_, _ = client.Write([]byte{0}) // loopback loses nothing
		from, to, out = to, from, probe.WriterTo(to, <-greetings)
		s.traffic.Go(func() { probe.ReadDatagrams(client, take) })
	}
	if sender.Train > 1 {
		if err := useTrains(from, to, sender.Size); err != nil {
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

// twice returns a sender of double the rate. Slow ones send small datagrams, to
// have enough to measure, and fast ones trains, to leave the proxy a core.
func twice(rate shaper.Rate) probe.Sender {
	size := min(datagramSize, int(rate/100))
	return probe.Sender{Size: size, PerSecond: 2 * float64(rate) / float64(size), Train: int(8 * rate / shaper.Gbit)}
}

func udpRateError(c contender) ([]float64, error) {
	return worstError(c, rates[:len(rates)-1], func(rate shaper.Rate, o order) (float64, error) {
		s, err := c.startUDP(work{rate: rate, shared: true}, o, twice(rate))
		if err != nil {
			return 0, err
		}
		defer s.close()
		got := s.read(&s.tally.Meter)
		return s.tally.Rate(got.from, got.to), nil
	})
}

var reportedDrops = regexp.MustCompile(`up\.dropped=(\d+)`)

func udpOverload(c contender) ([]float64, error) {
	const rate = 10 * shaper.Mbit
	s, err := c.startUDP(work{rate: rate, shared: true, queue: 50 * time.Millisecond}, upload, twice(rate))
	if err != nil {
		return nil, err
	}
	defer s.close()
	time.Sleep(span)
	sent := s.finish()
	if err := s.Signal(os.Interrupt); err != nil {
		return nil, err
	}
	s.Wait()
	report := reportedDrops.FindStringSubmatch(s.Output())
	if report == nil {
		return nil, fmt.Errorf("no count of drops in:\n%s", s.Output())
	}
	dropped, err := strconv.ParseInt(report[1], 10, 64)
	received, misplaced := s.tally.Counts()
	return []float64{s.tally.Wait(0.99).Seconds() * 1000, float64(misplaced), math.Abs(float64(sent - received - dropped))}, err
}

// forward gives what a sender's datagrams come to, under no real limit.
func (c contender) forward(sender probe.Sender) (got reading, datagrams float64, err error) {
	s, err := c.startUDP(work{rate: unreachable}, upload, sender)
	if err != nil {
		return reading{}, 0, err
	}
	defer s.close()
	got = s.read(&s.tally.Meter)
	datagrams = float64(got.bytes) / float64(sender.Size)
	tracef("  %s delivered %.0f/s, median wait %s", c.name, datagrams/span.Seconds(), s.tally.Wait(0.5))
	return got, datagrams, nil
}

func udpSingles(size int) func(contender) ([]float64, error) {
	return func(c contender) ([]float64, error) {
		got, datagrams, err := c.forward(probe.Sender{Size: size, PerSecond: 100_000, Spin: true})
		return []float64{float64(got.cpu.Microseconds()) / datagrams}, err
	}
}

func udpTrains(c contender) ([]float64, error) {
	got, datagrams, err := c.forward(probe.Sender{Size: datagramSize, PerSecond: 3e6, Train: 48})
	return []float64{datagrams / got.to.Sub(got.from).Seconds()}, err
}
