package proxy

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
)

func TestARuleWithoutAChanceAppliesAndOneWithZeroPercentDoesNot(t *testing.T) {
	server, cfg := startFile(t, "[[proxy.p.rule]]\nchance = \"0%\"\ndelay = \"1s\"")
	var rule config.Rule
	rule.Change(config.Down, "latency", func(s *config.Shaping) { s.Delay += time.Millisecond })
	cfg.Proxies[0].Rules = append(cfg.Proxies[0].Rules, rule)
	if err := server.Apply(cfg); err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(100) {
		_, resolved := server.proxies["p"].policy.Resolve(listener.ConnInfo{Addr: netip.IPv6Loopback(), Seed: seed})
		if got := resolved.Down.Faults.Delay; got != time.Millisecond {
			t.Fatalf("the delay is %v", got)
		}
	}
}

func TestAReloadReplacesOnlyWhatDiffers(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace")
	load := func(times, more string) config.Config {
		if err := os.WriteFile(trace, []byte(times), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Parse("weir.toml", fmt.Appendf(nil, `
			link.l.rule = [{ trace = %[1]q }]
			[proxy.p]
			listen = 0
			upstream = "127.0.0.1:1"
			link = "l"
			rule = [{ trace = %[1]q }, { profile = "3g", after = "1h" }]
			%[2]s`, trace, more))
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	}
	server, _ := startFile(t, "")
	if err := server.Apply(load("1", "")); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		times, more         string
		sameProxy, sameLink bool
	}{{"1", "", true, true}, {"2", "", false, false}, {"2", `delay = "1s"`, false, true}, {"2", `delay = "1s"`, true, true}} {
		policy, schedule := server.proxies["p"].policy, server.links["l"].schedule.Load()
		if err := server.Apply(load(step.times, step.more)); err != nil {
			t.Fatal(err)
		}
		if (server.proxies["p"].policy == policy) != step.sameProxy || (server.links["l"].schedule.Load() == schedule) != step.sameLink {
			t.Errorf("wrong for %+v", step)
		}
	}
}

func TestASnapshotAppliesEachRuleAFewTimes(t *testing.T) {
	const rules = 200
	server, cfg := startFile(t, "")
	applied := 0
	for i := range rules {
		rule := config.Rule{Name: fmt.Sprint(i), Chance: 1}
		rule.Change(config.Down, "count", func(*config.Shaping) { applied++ })
		cfg.Proxies[0].Rules = append(cfg.Proxies[0].Rules, rule)
	}
	if err := server.Apply(cfg); err != nil {
		t.Fatal(err)
	}
	applied = 0
	if got := len(server.Snapshot().Proxies["p"].Rules); got != rules || applied > 3*rules {
		t.Errorf("the status of %d rules applied them %d times", got, applied)
	}
}
