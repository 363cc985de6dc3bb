package demo

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// maxOffered is the highest rate that one goroutine can reliably send without batching.
const maxOffered = 500 * shaper.Mbit

// udpPhase offers twice the limit from both ends of one flow.
type udpPhase struct{ up, down udpDirection }

// A udpDirection is the sender and the receiver of one direction.
type udpDirection struct {
	shaping        config.Shaping
	sender         probe.Sender
	limit, offered shaper.Rate
	tally          probe.Tally
}

// plan chooses the datagram size and the sending rate for the limits in s.
func (d *udpDirection) plan(s config.Shaping) {
	d.shaping = s
	// At a low rate, use small datagrams, so that enough of them arrive to measure it.
	size := 1200
	if rate := bottleneck(s, 0); rate > 0 {
		size = int(max(probe.HeaderSize, min(rate/200, 1200)))
	}
	d.limit, d.offered = bottleneck(s, size), 10*shaper.Mbit
	if d.limit > 0 {
		d.offered = min(2*d.limit, maxOffered)
	}
	d.sender = probe.Sender{Size: size, PerSecond: float64(d.offered) / float64(size)}
	levels := s.Limits(shaper.Fair).Levels()
	for _, l := range []shaper.Limit{levels.Total, levels.Client, levels.Connection} {
		d.sender.Ahead = max(d.sender.Ahead, l.Burst/size, l.PacketBurst)
	}
}

func (d *udpDirection) receive(datagram []byte) {
	if len(datagram) == d.sender.Size { // Ignore stray datagrams from other programs.
		d.tally.Take(datagram, d.sender.Size)
	}
}

func (*udpPhase) name() string { return "UDP" }

func (u *udpPhase) prepare(ctx context.Context, group *sync.WaitGroup, p config.Proxy) probe.Handlers {
	u.up.plan(p.Up)
	u.down.plan(p.Down)
	var first sync.Once
	return probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, datagram []byte) {
		u.up.receive(datagram)
		first.Do(func() { group.Go(func() { u.down.sender.Send(ctx, probe.WriterTo(socket, from)) }) })
	}}
}

func (u *udpPhase) start(ctx context.Context, group *sync.WaitGroup, address string) error {
	c, err := probe.DialUDP(address, "")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = c.Close() })
	group.Go(func() { u.up.sender.Send(ctx, c) })
	group.Go(func() { probe.ReadDatagrams(c, func(_ netip.AddrPort, datagram []byte) { u.down.receive(datagram) }) })
	return nil
}

func (u *udpPhase) startupDelay() time.Duration { return u.up.shaping.Delay + u.down.shaping.Delay }

func (u *udpPhase) meter(d config.Direction) *probe.Meter {
	return &pick(d, &u.up, &u.down).tally.Meter
}

func (u *udpPhase) expect(d config.Direction, stats listener.Stats) (shaper.Rate, string) {
	dir, traffic := pick(d, &u.up, &u.down), pick(d, stats.Up, stats.Down)
	lost := traffic.Drops[listener.Lost]
	note := fmt.Sprintf("offered %s: %d of %d dropped", config.FormatBits(dir.offered), traffic.Drops.Total()-lost, traffic.Offered)
	if dir.shaping.Loss > 0 {
		passedShaper := lost + traffic.Delivered + traffic.Delayed - traffic.Duplicated
		note += fmt.Sprintf(", %.1f%% lost", 100*float64(lost)/float64(max(1, passedShaper)))
	}
	note += fmt.Sprint(", median delay ", dir.tally.Wait(0.5).Round(100*time.Microsecond))
	if dir.offered < dir.limit {
		note += "; the demo cannot send faster"
	}
	return min(dir.offered, dir.limit) * shaper.Rate((1-dir.shaping.Loss)*(1+dir.shaping.Duplicate)), note
}
