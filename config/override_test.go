package config

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/shaper"
)

func overridable(t *testing.T) Config {
	t.Helper()
	c, err := Parse("f", []byte(wan+onWan+`down.guarantee = "1mbit"
		[[proxy.web.rule]]
		name = "a/b"
		from = "::1"
		client_rate = "1mbit"`))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestLaterOverridesWinAndTemporaryOnesKeepEarlierOnes(t *testing.T) {
	c, web, soon := overridable(t), Target{Name: "web"}, time.Unix(1, 0)
	var all Overrides
	for _, step := range []struct {
		patch Patch
		until time.Time
		want  string
	}{
		{patch: Patch{"down.rate": "1mbit", "rate": "2mbit"}, want: "up.rate=2mbit down.rate=1mbit"},
		{patch: Patch{"up.rate": "", "loss": "1%"}, want: "down.rate=1mbit up.loss=1% down.loss=1%"},
		{patch: Patch{"profile": "3g", "up-delay": "5ms"}, want: "up.loss=1% down.loss=1% profile=3g up.delay=5ms"},
		{patch: Patch{"up.delay": "9s"}, until: soon, want: "up.loss=1% down.loss=1% profile=3g up.delay=9s"},
		{patch: Patch{"up.delay": "8s"}, until: soon.Add(-1), want: "up.loss=1% down.loss=1% profile=3g up.delay=8s"},
		{patch: Patch{"profile": "", "down": ""}, want: "up.loss=1% up.delay=8s"},
	} {
		var err error
		if all, err = c.Patch(all, web, step.patch, step.until); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, o := range all.Of(web) {
			got = append(got, o.Key()+"="+o.Value())
		}
		if strings.Join(got, " ") != step.want {
			t.Errorf("after %v there are %q, want %s", step.patch, got, step.want)
		}
	}
	if len(all) != 4 || all[1].Value() != "5ms" {
		t.Errorf("the permanent delay is not kept beneath the temporary one: %v", all)
	}
}

func TestAProblemLeftByARemovalDoesNotBlockOtherPatches(t *testing.T) {
	c := overridable(t)
	var all Overrides
	for _, patch := range []Patch{{"delay": "100ms", "jitter": "50ms"}, {"delay": ""}, {"rate": "1mbit"}} {
		var err error
		if all, err = c.Patch(all, Target{Name: "web"}, patch, time.Time{}); err != nil {
			t.Errorf("%v: %v", patch, err)
		}
	}
}

func TestARulesOverrideStaysInThatRule(t *testing.T) {
	c := overridable(t)
	target, err := c.Target("web/a/b")
	if err != nil {
		t.Fatal(err)
	}
	all, err := c.Patch(nil, target, Patch{"client_rate": "1MB/s"}, time.Time{})
	var with, without Shaping
	rules := c.With(all).Proxies[0].Rules
	rules[0].Apply(Up, &with)
	c.Proxies[0].Rules[0].Apply(Up, &without)
	if err != nil || len(rules) != 1 || with.ClientRate != shaper.MB || without.ClientRate != shaper.Mbit {
		t.Errorf("got %v, with %v and without %v", err, with.ClientRate, without.ClientRate)
	}
}

func TestABadPatchNamesItsKey(t *testing.T) {
	c := overridable(t)
	for given, want := range map[string]string{
		"web rate=10":            `rate: "10" has no unit`,
		"web down.rte=1mbit":     `down.rte: unknown key: did you mean down.rate?`,
		"web colour=":            `colour: unknown key`,
		"web up=1mbit":           `up: holds shaping keys`,
		"web up.profile=3g":      `up.profile: unknown key`,
		"web profile=6g":         `profile: "6g" is not`,
		"web upstream=a:1":       `upstream: cannot be set while weir runs`,
		"web down.trace=/dev/0":  `down.trace: cannot be set while weir runs`,
		"web duplicate=1%":       `duplicate: is for datagrams`,
		"web up.jitter=1s":       `up.jitter: has no delay to vary`,
		"web up.guarantee=1gbit": `link.wan.up.rate: the up guarantees`,
		"web/a/b rate=1mbit":     `rate: belongs to the whole proxy`,
		"link.wan rate=1kbit":    `rate: the down guarantees`,
		"link.wan delay=1s":      `delay: unknown key`,
		"link.wan profile=3g":    `profile: unknown key`,
	} {
		name, assignment, _ := strings.Cut(given, " ")
		key, value, _ := strings.Cut(assignment, "=")
		target, _ := c.Target(name)
		if _, err := c.Patch(nil, target, Patch{key: value}, time.Time{}); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s gave %v, want %s", given, err, want)
		}
	}
	if _, err := c.Target("wan"); !errors.Is(err, ErrNoTarget) || !strings.Contains(err.Error(), `did you mean "link.wan"?`) {
		t.Errorf("got %v", err)
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("down.rate", "1mbit")
	f.Add("profile", "3g")
	f.Add(".", "")
	c, _ := Parse("f", []byte(wan+onWan))
	f.Fuzz(func(t *testing.T, key, value string) {
		for _, target := range c.targets() {
			all, err := c.Patch(nil, target, Patch{key: value}, time.Time{})
			if with := c.With(all); err == nil && with.Validate() != nil {
				t.Errorf("accepted, but Validate returns %v", with.Validate())
			}
		}
	})
}
