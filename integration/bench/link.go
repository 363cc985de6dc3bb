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

// linkShares returns the worst error in percent of three proxies on a full link:
// 20 connections at weight 1, one at weight 3, and UDP with a guarantee of a fifth.
func linkShares(c contender) ([]float64, error) {
	return worstError(c, []shaper.Rate{10 * shaper.Mbit, 100 * shaper.Mbit, shaper.Gbit}, func(rate shaper.Rate, o order) (float64, error) {
		var meters [3]probe.Meter
		rigs, err := c.setUpLink(rate, o, &meters)
		for _, r := range rigs {
			defer r.close()
		}
		if err != nil {
			return 0, err
		}
		got, worst := rigs[0].read(&meters[0]), 0.0
		for i, share := range [...]float64{0.16, 0.48, 0.36} {
			worst = max(worst, math.Abs(meters[i].Rate(got.from, got.to)/(share*float64(rate))-1))
		}
		return float64(rate) * (1 + worst), nil
	})
}

// setUpLink returns a rig for each proxy, under load. They share one process.
func (c contender) setUpLink(rate shaper.Rate, o order, meters *[3]probe.Meter) (rigs []*rig, err error) {
	var text strings.Builder
	fmt.Fprintf(&text, "[link.wan]\nrate = \"%.0fB/s\"\n", rate)
	sender := probe.Sender{Size: 1200, PerSecond: float64(rate) / 2 / 1200}
	for i, keys := range [...]string{"", "weight = 3", fmt.Sprintf("protocol = \"udp\"\nguarantee = \"%.0fB/s\"", rate/5)} {
		var r *rig
		r, err = newRig(probe.Handlers{TCP: takeOrders(&meters[i]), UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			meters[i].Add(len(d))
			if o == download {
				r.traffic.Go(func() { sender.Send(r.done, probe.WriterTo(socket, from)) })
			}
		}})
		if err != nil {
			return rigs, err
		}
		rigs = append(rigs, r)
		fmt.Fprintf(&text, "[proxy.p%d]\nlink = \"wan\"\nlisten = %q\nupstream = %q\n%s\n", i, r.address, r.upstream.Addr, keys)
	}
	var weir *process.Process
	if weir, err = c.runWith(text.String(), "run", "--config"); err != nil {
		return rigs, err
	}
	for _, r := range rigs {
		r.Process = weir
	}
	if err := weir.Await(func() bool { return accepts(rigs[1].address) }); err != nil {
		return rigs, err
	}
	flow, err := probe.DialUDP(rigs[2].address, "")
	if err != nil {
		return rigs, err
	}
	if r := rigs[2]; o == upload {
		r.traffic.Go(func() { sender.Send(r.done, flow) })
	} else {
		_, err = flow.Write([]byte{byte(o)})
		r.traffic.Go(func() { _ = meters[2].Drain(flow) })
	}
	rigs[2].closeLater(flow)
	return rigs, errors.Join(err, rigs[0].load(o, 20, "", &meters[0]), rigs[1].load(o, 1, "", &meters[1]))
}
