package config

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

func TestParsePercentage(t *testing.T) {
	checkUnits(t, parsePercentage, map[string]fault.Probability{"1%": 0.01, "0.5 %": 0.005, "100%": 1, "0": 0},
		map[string]string{"1": `"1%"`, "0.01": "not a percentage", "101%": "out of range", "-1%": "negative", "0,5%": "separator"})
}

func TestAKeyOverridesOneValueOfAProfile(t *testing.T) {
	c, err := Parse("f", []byte(web+"down.client_rate = \"unlimited\"\nup.delay = 0\nprofile = \"3G\"\nprofile_per = \"client\""))
	if err != nil {
		t.Fatal(err)
	}
	const ms = time.Millisecond
	up, down := Shaping{ClientRate: 768 * shaper.Kbit, profiled: true}, Shaping{Delay: 150 * ms, profiled: true}
	if p := c.Proxies[0]; !reflect.DeepEqual(p.Up, up) || !reflect.DeepEqual(p.Down, down) {
		t.Errorf("got %+v and %+v", p.Up, p.Down)
	}
	p := Proxy{Protocol: UDP}
	if err := p.SetProfile("lte"); err != nil || !reflect.DeepEqual(p.Up, Shaping{Rate: 12 * shaper.Mbit, Delay: 35 * ms, profiled: true}) {
		t.Errorf("got %+v and %v", p.Up, err)
	}
}

func TestARuleIsTheSameFromTablesAndFromText(t *testing.T) {
	const want = "name=acme from=10.1.0.0/16,::1/128 together=true chance=10% hours=mon-fri 09:00-18:00 after=10s for=5s every=30s " +
		"up.client_rate=1mbit down.client_rate=1mbit down.client_rate=2mbit"
	keys := []string{
		`down.client_rate = "2mbit"`, `name = "acme"`, `from = ["10.1.2.3/16", "::1"]`, `together = true`, `chance = "10%"`,
		`hours = "Mon-Fri 09:00-18:00"`, `after = "10s"`, `for = "5s"`, `every = "30s"`, `client_rate = "1mbit"`,
	}
	var rules []Rule
	for _, text := range []string{"[[proxy.web.rule]]\n" + strings.Join(keys, "\n"), "rule = [{" + strings.Join(keys, ", ") + "}]"} {
		c, err := Parse("f", []byte(web+text))
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, c.Proxies[0].Rules...)
	}
	var p Proxy
	if err := p.AddRule(`down-client-rate=2mbit name=acme from=10.1.0.0/16, ::1 together=true chance=10% hours="mon-fri 09:00-18:00" after=10s, for=5s every=30s client_rate=1mbit`); err != nil {
		t.Fatal(err)
	}
	for _, r := range append(rules, p.Rules...) {
		if r.String() != want {
			t.Errorf("got %s", &r)
		}
	}
}

func TestProblemsWithImpairmentsAndRules(t *testing.T) {
	const rule = web + "[[proxy.web.rule]]\n"
	for text, want := range map[string]string{
		web + `duplicate = "1%"`:                             `f:4: proxy.web.duplicate: is for datagrams`,
		web + "protocol = \"udp\"\nslice = \"1B\"":           `f:5: proxy.web.slice: is for TCP`,
		web + "jitter = \"2ms\"\nup.delay = \"5ms\"":         `f:4: proxy.web.jitter: is more than the down delay`,
		web + "loss = \"90%\"\nloss_burst = 2":               `f:5: proxy.web.loss_burst: is too short to lose 90%: runs must be 9 long`,
		web + `profile = "5g"`:                               `f:4: proxy.web.profile: "5g" is not "dial-up",`,
		web + `allow = []`:                                   `f:4: proxy.web.allow: is empty`,
		web + `deny = ["10.0.0.0/8", "10.0.0/8"]`:            `f:4: proxy.web.deny: "10.0.0/8" is not an address`,
		web + "rate = \"1mbit\"\ntrace = \"x\"":              `f:5: proxy.web.trace: cannot be combined with rate`,
		web + `trace = "missing"`:                            `f:4: proxy.web.trace: "missing" cannot be opened`,
		web + `after = "1s"`:                                 `f:4: proxy.web.after: unknown key: it belongs directly in a rule`,
		"timezone = \"Mars\"\n" + web:                        `f:1: timezone: "Mars" is not a known time zone`,
		"[proxy.f]\nlisten = \":1\"\nupstream = \"forward\"": `f:2: proxy.f.listen: would let other hosts reach anything`,

		web + "[proxy.web.rule]\nstate = \"stall\"":              `f:4: proxy.web.rule: is not a rule: start each rule with [[proxy.web.rule]]`,
		rule + `after = "1s"`:                                    `f:4: proxy.web.rule[1]: changes nothing`,
		rule + `stat = "stall"`:                                  `f:5: proxy.web.rule[1].stat: unknown key: did you mean state?`,
		rule + "every = \"1s\"\ndelay = 0":                       `f:5: proxy.web.rule[1].every: needs "for"`,
		rule + `jitter = "1ms"`:                                  `f:5: proxy.web.rule[1].jitter: has no delay`,
		rule + "together = true":                                 `f:5: proxy.web.rule[1].together: needs "from"`,
		rule + "from = \"::1\"\nrate = \"1mbit\"":                `f:6: proxy.web.rule[1].rate: belongs to the whole proxy`,
		rule + "chance = \"1%\"\nup.state = \"refuse\"":          `f:6: proxy.web.rule[1].up.state: "refuse" belongs to the whole proxy`,
		rule + "delay = 0\n[[proxy.web.rule]]\ncorrupt = \"1%\"": `f:7: proxy.web.rule[2].corrupt: is for datagrams`,
		rule + "hours = \"9-5\"\ndelay = 0":                      `f:5: proxy.web.rule[1].hours: "9-5" is not days and a span`,
	} {
		_, err := Parse("f", []byte(text))
		if errs, _ := errors.AsType[Errors](err); len(errs) != 1 || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("for\n%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestHoursChangeOnTheWallClock(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	const layout = "Mon 2006-01-02 15:04 MST"
	for hours, times := range map[string][]string{ // The first time is outside the hours, and each later time is a change.
		"mon-fri 09:00-18:00": {"Fri 2027-01-01 08:00 CET", "Fri 2027-01-01 09:00 CET", "Fri 2027-01-01 18:00 CET", "Mon 2027-01-04 09:00 CET"},
		"sun 22:00-06:00":     {"Sun 2027-01-03 01:00 CET", "Sun 2027-01-03 22:00 CET", "Mon 2027-01-04 06:00 CET", "Sun 2027-01-10 22:00 CET"},
		"Fri-Mon":             {"Thu 2027-01-07 12:00 CET", "Fri 2027-01-08 00:00 CET", "Tue 2027-01-12 00:00 CET"},
		"2:30 - 4:00":         {"Sun 2027-03-28 01:00 CET", "Sun 2027-03-28 03:00 CEST", "Sun 2027-03-28 04:00 CEST"},
		"01:00-02:30":         {"Sun 2027-10-31 00:00 CEST", "Sun 2027-10-31 01:00 CEST", "Sun 2027-10-31 02:30 CEST", "Sun 2027-10-31 02:00 CET", "Sun 2027-10-31 02:30 CET"},
	} {
		h, err := ParseHours(hours)
		at, _ := time.ParseInLocation(layout, times[0], paris)
		for i, want := range times[1:] {
			if at = h.Next(at); err != nil || at.Format(layout) != want || h.Holds(at) != (i%2 == 0) {
				t.Errorf("%s: a change to %t at %s, want one at %s: %v", hours, h.Holds(at), at.Format(layout), want, err)
			}
		}
	}
	for _, bad := range []string{"", "mo-fr", "25:00-26:00", "09:60-10:00", "09:00-09:00", "mon 9am-5pm"} {
		if _, err := ParseHours(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

// endless is a reader that repeats its text forever.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e)+1)), nil
}

func TestReadTrace(t *testing.T) {
	for _, text := range []string{"1\n1\n4\n", "\ufeff1\r\n1\r\n\r\n4", "\n 1 \n1\n\n4\n\n"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "t"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := Parse(filepath.Join(dir, "f"), []byte(web+`down.trace = "t"`)); err != nil || c.Proxies[0].Down.Trace.Mean() != 9*shaper.Mbit {
			t.Errorf("%q: %v", text, err)
		}
	}
	for want, r := range map[string]io.Reader{
		"from 5 to 4 on line 3":  strings.NewReader("5\n\n4\n"),
		`"1.5" on line 2`:        strings.NewReader("1\n1.5\n"),
		`"-1" on line 1`:         strings.NewReader("-1"),
		"no time above zero":     strings.NewReader("0\n0\n"),
		"no end to line 1":       endless("1"),
		`"2147483648" on line 2`: strings.NewReader("2147483647\n2147483648\n"),
	} {
		if _, err := ReadTrace(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzRule(f *testing.F) {
	f.Add(`hours=mon-fri 22:00-06:00 from=::1,10.0.0.0/8 chance=5% down.loss=1% for=1s every=2s`)
	f.Fuzz(func(t *testing.T, text string) {
		var p Proxy
		if strings.Contains(text, "trace") || p.AddRule(text) != nil { // A trace would be read from the disk.
			return
		}
		now := time.Unix(1e9, 0).UTC()
		if next := p.Rules[0].Hours.Next(now); !next.IsZero() && !next.After(now) {
			t.Errorf("%q changes next at %v", text, next)
		}
		if _, stays := p.Rules[0].Due(time.Hour); stays <= 0 {
			t.Errorf("%q stays for %v", text, stays)
		}
	})
}

func FuzzHours(f *testing.F) {
	f.Add("mon-fri 09:00-18:00", int64(1e9))
	f.Add("sat,sun 22:00-06:00", int64(954_644_400))
	zone, _ := time.LoadLocation("America/New_York")
	f.Fuzz(func(t *testing.T, text string, seconds int64) {
		h, err := ParseHours(text)
		at := time.Unix(seconds%4e9, 0).In(zone)
		if next := h.Next(at); err == nil && !next.IsZero() && (!next.After(at) || h.Holds(next) == h.Holds(at) || h.Holds(next.Add(-1)) != h.Holds(at)) {
			t.Errorf("after %v it changes at %v", at, next)
		}
	})
}

func FuzzTrace(f *testing.F) {
	f.Add("0\r\n1\n\n5")
	f.Fuzz(func(t *testing.T, text string) {
		if trace, err := ReadTrace(strings.NewReader(text)); err == nil && (trace.Mean() <= 0 || trace.Period() <= 0) {
			t.Errorf("its mean is %v over %v", trace.Mean(), trace.Period())
		}
	})
}

func FuzzFrequency(f *testing.F) {
	f.Add("20/10s")
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := parseFrequency(text)
		c := Config{Proxies: []Proxy{{Name: "a", Listen: "0", Upstream: "a:1", Admit: Admission{Limit: limit}}}}
		if err == nil && c.Validate() != nil {
			t.Errorf("accepted, but Validate returns %v", c.Validate())
		}
	})
}
