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

// tcpPhase sends as fast as possible from both ends of one connection.
type tcpPhase struct {
	proxy    config.Proxy
	up, down probe.Meter
}

func (*tcpPhase) name() string { return "TCP" }

func (t *tcpPhase) prepare(_ context.Context, group *sync.WaitGroup, p config.Proxy) probe.Handlers {
	t.proxy = p
	return probe.Handlers{TCP: func(c *net.TCPConn) {
		group.Go(func() { probe.Flood(c) })
		_ = t.up.Drain(c) // The read always ends with a reset from the proxy.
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

func (t *tcpPhase) startupDelay() time.Duration {
	up, down := t.proxy.Up, t.proxy.Down
	return max(up.Faults(&down).ConnectDelay, down.Faults(&up).ConnectDelay) + max(up.Delay, down.Delay)
}

func (t *tcpPhase) meter(d config.Direction) *probe.Meter { return pick(d, &t.up, &t.down) }

func (t *tcpPhase) expect(d config.Direction, stats listener.Stats) (shaper.Rate, string) {
	shaping := t.proxy.Shaping(d)
	expected := bottleneck(*shaping, 0)
	faults := shaping.Faults(t.proxy.Shaping(d.Opposite()))
	switch lossLimit := faults.StreamRate(); {
	case stats.Cut > 0:
		return expected, "the connection was cut"
	case lossLimit > 0 && (expected == 0 || lossLimit < expected):
		return lossLimit, "TCP's throughput at this loss and round-trip time"
	case stats.Overrun > 0:
		return expected, "reset, because a bulk transfer overflows any queue"
	case expected == 0:
		return 0, "limited only by this machine"
	default:
		return expected, "the sender was slowed to the limit"
	}
}
