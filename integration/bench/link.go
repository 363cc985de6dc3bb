package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// linkShares measures the worst error, in percent, of the fair shares of three proxies on a saturated
// link. The first has weight 1 and 20 connections, the second has weight 3 and one connection, and the
// third carries UDP and is guaranteed a fifth of the link.
func linkShares(c contender) ([]float64, error) {
	return worstError(c, []shaper.Rate{10 * shaper.Mbit, 100 * shaper.Mbit, shaper.Gbit}, func(rate shaper.Rate, m mode) (float64, error) {
		var meters [3]probe.Meter
		testbeds, err := c.setUpLink(rate, m, &meters)
		for _, tb := range testbeds {
			defer tb.close()
		}
		if err != nil {
			return 0, err
		}
		got, worst := testbeds[0].measure(&meters[0]), 0.0
		for i, share := range [...]float64{0.16, 0.48, 0.36} {
			worst = max(worst, math.Abs(meters[i].Rate(got.from, got.to)/(share*float64(rate))-1))
		}
		return float64(rate) * (1 + worst), nil
	})
}

// setUpLink starts one weir process with three proxies and puts them under load. It returns a testbed
// for each proxy, which the caller must close even if there is an error.
func (c contender) setUpLink(rate shaper.Rate, m mode, meters *[3]probe.Meter) (testbeds []*testbed, err error) {
	var text strings.Builder
	fmt.Fprintf(&text, "[link.wan]\nrate = \"%.0fB/s\"\n", rate)
	sender := probe.Sender{Size: 1200, PerSecond: float64(rate) / 2 / 1200}
	for i, keys := range [...]string{"", "weight = 3", fmt.Sprintf("protocol = \"udp\"\nguarantee = \"%.0fB/s\"", rate/5)} {
		var tb *testbed
		tb, err = newTestbed(probe.Handlers{TCP: serveModes(&meters[i]), UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			meters[i].Add(len(d))
			if m == download {
				tb.traffic.Go(func() { sender.Send(tb.done, probe.WriterTo(socket, from)) })
			}
		}})
		if err != nil {
			return testbeds, err
		}
		testbeds = append(testbeds, tb)
		fmt.Fprintf(&text, "[proxy.p%d]\nlink = \"wan\"\nlisten = %q\nupstream = %q\n%s\n", i, tb.address, tb.upstream.Addr, keys)
	}
	var weir *process.Process
	if weir, err = c.startWithConfig(text.String(), "run", "--config"); err != nil {
		return testbeds, err
	}
	for _, tb := range testbeds {
		tb.Process = weir
	}
	if err := weir.Await(func() bool { return accepts(testbeds[1].address) }); err != nil {
		return testbeds, err
	}
	flow, err := probe.DialUDP(testbeds[2].address, "")
	if err != nil {
		return testbeds, err
	}
	if tb := testbeds[2]; m == upload {
		tb.traffic.Go(func() { sender.Send(tb.done, flow) })
	} else {
		_, err = flow.Write([]byte{byte(m)})
		tb.traffic.Go(func() { _ = meters[2].Drain(flow) })
	}
	testbeds[2].closeOnStop(flow)
	return testbeds, errors.Join(err, testbeds[0].load(m, 20, "", &meters[0]), testbeds[1].load(m, 1, "", &meters[1]))
}
