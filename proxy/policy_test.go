package proxy

import (
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

func startPolicy(t testing.TB, c config.Proxy, onChange func(up, down shaper.Settings), rules ...string) *policy {
	t.Helper()
	for _, rule := range rules {
		if err := c.AddRule(rule); err != nil {
			t.Fatal(err)
		}
	}
	zone, _ := time.LoadLocation("America/New_York")
	owner := &scheduleOwner{log: slog.New(slog.DiscardHandler)}
	p := newPolicy(&c, sharedLimits{}, nil, owner.newSchedule(c.Up, c.Down, c.Rules, zone))
	p.start(onChange)
	t.Cleanup(p.schedule.stop)
	return p
}

func ignore(_, _ shaper.Settings) {}

func connFrom(addr string) listener.ConnInfo {
	return listener.ConnInfo{Addr: netip.MustParseAddr(addr)}
}

func TestDenyWinsOverAllow(t *testing.T) {
	p := startPolicy(t, config.Proxy{
		Allow: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Deny: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")},
	}, ignore)
	for addr, want := range map[string]bool{"10.0.0.1": true, "::ffff:10.0.0.1": true, "10.1.0.1": false, "11.0.0.1": false, "::1": false} {
		if _, resolved := p.Resolve(connFrom(addr)); (resolved != nil) != want {
			t.Errorf("%s is allowed: %t", addr, !want)
		}
	}
}

func TestLaterRulesWinAndTogetherMakesOneClient(t *testing.T) {
	p := startPolicy(t, config.Proxy{Down: config.Shaping{Delay: 1}}, ignore,
		"from=10.1.2.0/24 delay=2ns", "from=10.1.0.0/16 together=true delay=3ns", "from=10.1.9.9 down.delay=4ns")
	clients := make(map[shaper.Client]bool)
	for addr, want := range map[string]time.Duration{"10.0.0.1": 1, "10.0.0.2": 1, "10.1.2.1": 3, "10.1.9.9": 4} {
		client, resolved := p.Resolve(connFrom(addr))
		clients[client] = true
		if resolved.Down.Faults.Delay != want {
			t.Errorf("%s has a delay of %v, want %v", addr, resolved.Down.Faults.Delay, want)
		}
	}
	if len(clients) != 3 {
		t.Errorf("the clients are %v", clients)
	}
}

func TestChanceIsDrawnOnceForEachConnectionAndRule(t *testing.T) {
	p := startPolicy(t, config.Proxy{}, ignore, "chance=10% up.delay=1s", "chance=50% down.delay=1s")
	first, both := 0, 0
	for seed := range uint64(20_000) {
		c := listener.ConnInfo{Seed: seed}
		_, resolved := p.Resolve(c)
		if _, again := p.Resolve(c); again != resolved {
			t.Fatal("a connection got two different policies")
		}
		if resolved.Up.Faults.Delay > 0 {
			first++
			both += int(resolved.Down.Faults.Delay / time.Second)
		}
	}
	if first < 1830 || first > 2170 || both < 880 || both > 1120 {
		t.Errorf("the first rule matched %d connections and both matched %d, want about 2000 and 1000", first, both)
	}
}

func TestAScriptedOutageCountsFromTheFirstTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes := make(chan time.Time, 100)
		p := startPolicy(t, config.Proxy{}, func(_, _ shaper.Settings) { changes <- time.Now() }, "after=10s for=5s every=30s state=stall")
		<-changes
		time.Sleep(time.Hour)
		start := time.Now()
		p.Resolve(connFrom("::1"))
		for i, want := range []time.Duration{10, 15, 40, 45} {
			at := (<-changes).Sub(start)
			if _, resolved := p.Resolve(connFrom("::1")); at != want*time.Second || (resolved.Up.Faults.State == fault.Stall) != (i%2 == 0) {
				t.Errorf("a change to %v after %v, want one after %d s", resolved.Up.Faults.State, at, want)
			}
		}
	})
}

func TestARefusalFromTheStartEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPolicy(t, config.Proxy{}, ignore, "for=5s state=refuse")
		before := p.Refusing()
		time.Sleep(6 * time.Second)
		if !before || p.Refusing() {
			t.Errorf("refusing at first: %t; and later: %t", before, p.Refusing())
		}
	})
}

func TestAScheduleAppliesToARunningTransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Daylight saving time began in New York on Sunday, 2 April 2000, so 02:00 became 03:00.
		start := time.Date(2000, 4, 2, 3, 0, 0, 0, time.UTC) // This is Saturday, 22:00 in New York.
		time.Sleep(time.Until(start))
		s := shaper.New(shaper.Settings{})
		startPolicy(t, config.Proxy{Down: config.Shaping{Rate: 1}}, func(_, down shaper.Settings) { s.Set(down) }, "hours=sat 23:00-05:00 rate=2B/s")
		var meter probe.Meter
		w := s.Writer(&meter)
		defer w.Close()
		go func() { _, _ = io.Copy(w, probe.Pattern(1)) }()

		var rates []string
		for range 7 {
			from := time.Now()
			time.Sleep(time.Hour)
			rates = append(rates, fmt.Sprintf("%.2f", meter.Rate(from.Add(time.Second), time.Now())))
		}
		if want := []string{"1.00", "2.00", "2.00", "2.00", "2.00", "2.00", "1.00"}; !slices.Equal(rates, want) {
			t.Errorf("hour by hour, the rate was %v, want %v", rates, want)
		}
	})
}

func BenchmarkResolve(b *testing.B) {
	for _, n := range []int{1, 10_000} {
		b.Run(fmt.Sprint(n, " rules"), func(b *testing.B) {
			var c config.Proxy
			if err := c.AddRule("client_rate=1mbit"); err != nil {
				b.Fatal(err)
			}
			c.Rules = slices.Repeat(c.Rules, n)
			for i := range c.Rules {
				c.Rules[i].From = []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 0}), 24+i%8)}
				c.Allow = append(c.Allow, c.Rules[i].From...)
			}
			p, from := startPolicy(b, c, ignore), connFrom("10.0.0.1")
			for b.Loop() {
				p.Resolve(from)
			}
		})
	}
}
