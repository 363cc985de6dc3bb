package demo

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// tcpPhase floods one connection from both ends.
type tcpPhase struct {
	proxy    config.Proxy
	up, down probe.Meter
}

func (*tcpPhase) name() string { return "TCP" }

func (t *tcpPhase) prepare(_ context.Context, group *sync.WaitGroup, p config.Proxy) probe.Handlers {
	t.proxy = p
	return probe.Handlers{TCP: func(c *net.TCPConn) {
		group.Go(func() { probe.Flood(c) })
		_ = t.up.Drain(c) // it ends in the proxy's reset
	}}
}

func (t *tcpPhase) start(ctx context.Context, group *sync.WaitGroup, address string) error {
	c, err := probe.DialTCP(address, "")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = c.Close() })
	group.Go(func() { probe.Flood(c) })
	group.Go(func() { _ = t.down.Drain(c) })
	return nil
}

func (t *tcpPhase) lead() time.Duration {
	up, down := t.proxy.Up, t.proxy.Down
	return max(up.Faults(&down).ConnectDelay, down.Faults(&up).ConnectDelay) + max(up.Delay, down.Delay)
}

func (t *tcpPhase) meter(d config.Direction) *probe.Meter {
	if d == config.Up {
		return &t.up
	}
	return &t.down
}

func (t *tcpPhase) judge(d config.Direction, stats listener.Stats) (shaper.Rate, string) {
	asked, faults := narrowest(*t.proxy.Shaping(d), 0), t.proxy.Shaping(d).Faults(t.proxy.Shaping(d.Opposite()))
	switch most := faults.StreamRate(); {
	case stats.Cut > 0:
		return asked, "the connection was cut"
	case most > 0 && (asked == 0 || most < asked):
		return most, "what TCP achieves under that loss and round trip"
	case stats.Overrun > 0:
		return asked, "reset: a bulk transfer overruns any queue"
	case asked == 0:
		return 0, "as fast as this machine goes"
	default:
		return asked, "the sender was slowed"
	}
}
