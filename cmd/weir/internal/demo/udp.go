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

// mostOffered is what one goroutine can surely send in single datagrams.
const mostOffered = 500 * shaper.Mbit

// udpPhase offers twice the limit from both ends of one flow.
type udpPhase struct{ up, down udpDirection }

type udpDirection struct {
	shaping        config.Shaping
	sender         probe.Sender
	limit, offered shaper.Rate
	tally          probe.Tally
}

func (d *udpDirection) plan(s config.Shaping) {
	d.shaping = s
	// Slow links get small datagrams, so that there are enough to measure.
	size := 1200
	if bytes := narrowest(s, 0); bytes > 0 {
		size = int(max(probe.HeaderSize, min(bytes/200, 1200)))
	}
	d.limit, d.offered = narrowest(s, size), 10*shaper.Mbit
	if d.limit > 0 {
		d.offered = min(2*d.limit, mostOffered)
	}
	d.sender = probe.Sender{Size: size, PerSecond: float64(d.offered) / float64(size)}
	levels := s.Limits(shaper.Fair).Levels()
	for _, l := range []shaper.Limit{levels.Total, levels.Client, levels.Connection} {
		d.sender.Ahead = max(d.sender.Ahead, l.Burst/size, l.PacketBurst)
	}
}

func (d *udpDirection) take(datagram []byte) {
	if len(datagram) == d.sender.Size { // any program may write to the port
		d.tally.Take(datagram, d.sender.Size)
	}
}

func (*udpPhase) name() string { return "UDP" }

func (u *udpPhase) prepare(ctx context.Context, group *sync.WaitGroup, p config.Proxy) probe.Handlers {
	u.up.plan(p.Up)
	u.down.plan(p.Down)
	var first sync.Once
	return probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, datagram []byte) {
		u.up.take(datagram)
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
	group.Go(func() { probe.ReadDatagrams(c, func(_ netip.AddrPort, datagram []byte) { u.down.take(datagram) }) })
	return nil
}

func (u *udpPhase) direction(d config.Direction) *udpDirection {
	if d == config.Up {
		return &u.up
	}
	return &u.down
}

func (u *udpPhase) lead() time.Duration { return u.up.shaping.Delay + u.down.shaping.Delay }

func (u *udpPhase) meter(d config.Direction) *probe.Meter { return &u.direction(d).tally.Meter }

func (u *udpPhase) judge(d config.Direction, stats listener.Stats) (shaper.Rate, string) {
	dir, traffic := u.direction(d), stats.Down
	if d == config.Up {
		traffic = stats.Up
	}
	lost := traffic.Drops[listener.Lost]
	note := fmt.Sprintf("offered %s: %d of %d dropped", config.FormatBits(dir.offered), traffic.Drops.Total()-lost, traffic.Offered)
	if dir.shaping.Loss > 0 {
		note += fmt.Sprintf(", %.1f%% lost", 100*float64(lost)/float64(max(1, lost+traffic.Delivered+traffic.Delayed-traffic.Duplicated)))
	}
	note += fmt.Sprint(", median transit ", dir.tally.Wait(0.5).Round(100*time.Microsecond))
	if dir.offered < dir.limit {
		note += "; the demo cannot offer more"
	}
	return min(dir.offered, dir.limit) * shaper.Rate((1-dir.shaping.Loss)*(1+dir.shaping.Duplicate)), note
}
