package listener

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/policy"
	"github.com/weir/weir/shaper"
)

// dialFrom returns a UDP socket at 127.0.0.n.
func dialFrom(t *testing.T, l *Listener, n byte) net.Conn {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this needs all of 127.0.0.0/8")
	}
	conn, err := probe.DialUDP(l.Addr().String(), netip.AddrFrom4([4]byte{127, 0, 0, n}).String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(longEnough)))
	return conn
}

func exchange(t *testing.T, conn net.Conn, times int) net.Conn {
	t.Helper()
	for range times {
		write(t, conn, 1)
		_, err := conn.Read(make([]byte, 1))
		must(t, err)
	}
	return conn
}

func TestAnUnseenAddressMustTryAgainToEvictAFlow(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Echo, setup{Config: Config{MaxConnections: 2}})
		quiet := exchange(t, dialFrom(t, l, 2), 2)
		exchange(t, dialFrom(t, l, 3), 1)

		newcomer := dialFrom(t, l, 4)
		write(t, newcomer, 1)
		await(t, l, "it is turned away", func(s Stats) bool { return s.Refusals == Refusals{Unseen: 1} && s.Evicted == 0 })
		exchange(t, newcomer, 1)
		exchange(t, quiet, 1)
		if s := l.Stats(); s.Opened != 3 || s.Evicted != 1 {
			t.Errorf("the flow of one exchange was not the one to go: %+v", s)
		}
	})
}

func TestAFewClientsWithManyPortsAreNoFlood(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Echo, setup{Config: Config{MaxConnections: 20}})
		for client := range byte(30) {
			for range 3 {
				exchange(t, dialFrom(t, l, 2+client), 1)
			}
		}
		if s := l.Stats(); s.Refusals.Total() != 0 || s.Flows != 20 {
			t.Errorf("%+v", s)
		}
	})
}

func TestAtItsCapAClientEvictsOnlyItsOwnFlows(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Echo, setup{Config: Config{Policy: &policy.Fixed{Resolved: ResolvedPolicy{MaxConnections: 2}}}})
		other := exchange(t, dialFrom(t, l, 2), 1)
		for range 10 {
			exchange(t, dialFrom(t, l, 3), 1)
		}
		exchange(t, other, 1)
		if s := l.Stats(); s.Flows != 3 || s.Opened != 11 {
			t.Errorf("%+v", s)
		}
	})
}

func TestAHeaderHasADeadline(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Echo, setup{}, func(l *Listener, c *Config) {
			c.AcceptProxyProtocol, l.headerTimeout = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, 200*time.Millisecond
		})
		_, _ = io.WriteString(dial(t, "tcp", l), "PROXY TCP4 10.") // late, it fails
		dial(t, "tcp", l)
		await(t, l, "both are refused", func(s Stats) bool { return s.Refusals == Refusals{BadHeader: 2} && s.Opened == 0 })
	})
}

func TestAFinishedExchangeIsEvictedEvenForAnUnseenAddress(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		twice := probe.Handlers{UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) {
			probe.Echo.UDP(socket, from, d)
			probe.Echo.UDP(socket, from, d)
		}}
		l := start(t, host, twice, setup{Config: Config{MaxConnections: 1}})
		exchange(t, dialFrom(t, l, 2), 1)
		await(t, l, "it is answered", func(s Stats) bool { return s.Down.Delivered == 2 })
		time.Sleep(conntrack.ExchangeOver)
		exchange(t, dialFrom(t, l, 3), 1)
	})
}

func TestAConnectionThatAwaitsItsHeaderTakesASlot(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Echo, setup{Config: Config{MaxConnections: 1, AcceptProxyProtocol: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}},
			func(l *Listener, _ *Config) { l.headerTimeout = time.Hour })
		dial(t, "tcp", l)
		if conn, err := probe.DialTCP(l.Addr().String(), ""); err == nil { // the reset may come first
			defer conn.Close()
		}
		await(t, l, "the second is refused", func(s Stats) bool { return s.Refusals == Refusals{Full: 1} })
	})
}

type admitAfter time.Duration

func (wait admitAfter) Admit(shaper.Client) (time.Duration, bool) { return time.Duration(wait), true }

func TestADelayedAdmissionTakesNoTokensAndMayBeAbandoned(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		l := start(t, host, probe.Echo, setup{Config: Config{Admit: admitAfter(time.Hour)}})
		write(t, dial(t, "udp", l), 1)
		conn, _ := dial(t, "tcp", l).(*net.TCPConn)
		await(t, l, "both wait", func(s Stats) bool { return s.Opened == 2 && s.Up.Queued == 1 })
		must(t, errors.Join(conn.SetLinger(0), conn.Close()))
		await(t, l, "the connection has left", func(s Stats) bool { return s.Connections == 0 && s.Silent == 1 })
		if passed := l.env.Stats.Up.Shaper.Stats().Passed; passed != 0 {
			t.Errorf("%d datagrams have been paid for", passed)
		}
	})
}

// A fakeConfirmer admits every client, and confirms as the test sets it to.
type fakeConfirmer struct{ confirms atomic.Bool }

func (*fakeConfirmer) Admit(shaper.Client) (time.Duration, bool)     { return 0, true }
func (w *fakeConfirmer) Confirm(context.Context, shaper.Client) bool { return w.confirms.Load() }

func TestOnlyAConfirmedFlowEvictsAnother(t *testing.T) {
	onEachPath(t, func(t *testing.T, host *Host) {
		confirmer := new(fakeConfirmer)
		confirmer.confirms.Store(true)
		l := start(t, host, probe.Echo, setup{Config: Config{MaxConnections: 1, Admit: confirmer}})
		first := exchange(t, dialFrom(t, l, 2), 2)

		confirmer.confirms.Store(false)
		write(t, dialFrom(t, l, 2), 1)
		await(t, l, "it is turned away", func(s Stats) bool { return s.Refusals[NotAdmitted] == 1 && s.Flows == 1 })
		exchange(t, first, 1)

		confirmer.confirms.Store(true)
		exchange(t, dialFrom(t, l, 2), 1)
		if s := l.Stats(); s.Opened != 2 || s.Evicted != 1 || s.Flows != 1 {
			t.Errorf("%+v", s)
		}
	})
}
