package config

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/admit"
)

const (
	wan   = "[link.wan]\ndown.rate = \"10mbit\"\nup.rate = \"2mbit\"\n"
	onWan = web + "link = \"wan\"\n"
	other = "[proxy.b]\nlisten = 1\nupstream = \"b:1\"\nlink = \"wan\"\n"
)

func TestLinksAdmissionAndRingsAreRead(t *testing.T) {
	c, err := Parse("f", []byte(`[proxy.api]
		listen = 1
		upstream = ["b:1", "a:1"]
		link = "wan"
		weight = 3
		link_reverse = true
		up.guarantee = "8mbit"
		admit = { algorithm = "leaky-bucket", limit = "20/10s", burst = 5, per = "proxy" }
		`+wan+"[[link.wan.rule]]\nhours = \"sat,sun\"\nrate = \"1gbit\""))
	if err != nil {
		t.Fatal(err)
	}
	p, want := c.Proxies[0], Admission{admit.LeakyBucket, Frequency{20, 10 * time.Second}, 5, true}
	if p.Admit != want || p.Weight != 3 || p.Up.Guarantee != shaper.MB || len(p.Ring) != 2 || len(c.Links[0].Rules) != 1 {
		t.Errorf("got %+v", c)
	}
	if listing := strings.Join(strings.Fields(c.Describe()), " "); !strings.Contains(listing, "up is shared by api.down down is shared by api.up") {
		t.Errorf("the listing is %s", listing)
	}
}

func TestProblemsWithLinksAdmissionAndRingsNameTheirFix(t *testing.T) {
	rule := func(section, keys string) string { return "[[" + section + ".rule]]\n" + keys + "\n" }
	for text, want := range map[string]string{
		web + wan:                                  `f:4: link.wan: no proxy uses it: give a proxy link = "wan"`,
		onWan:                                      `f:4: proxy.web.link: "wan" is not a link: add a table [link.wan]`,
		wan + other + web + `link="wam"`:           `f:11: proxy.web.link: "wam" is not a link: did you mean "wan"?`,
		web + "weight = 2":                         `f:4: proxy.web.weight: is for a proxy on a link`,
		web + `guarantee = "1mbit"`:                `f:4: proxy.web.guarantee: is for a proxy on a link`,
		onWan + wan + `delay = "1s"`:               `f:8: link.wan.delay: unknown key: it belongs in the table of a proxy on the link`,
		onWan + wan + `brust = "1s"`:               `f:8: link.wan.brust: unknown key: did you mean burst?`,
		onWan + "weight = 2\n" + wan + "queue = 0": `f:9: link.wan.queue: is zero, but weights`,
		onWan + "[link]\nrate = 1":                 `f:6: link.rate: belongs to no link`,

		onWan + wan + rule("link.wan", "rate = \"1mbit\"\nfrom = \"::1\""): `f:10: link.wan.rule[1].from: unknown key`,

		wan + onWan + "down.guarantee = \"6mbit\"\n" + other + `down.guarantee = "5mbit"`:                                `f:2: link.wan.down.rate: the down guarantees of proxy.web, proxy.b add up to 11 Mbit/s, but the link may have only 10 Mbit/s`,
		wan + onWan + "link_reverse = true\ndown.guarantee = \"6mbit\"":                                                  `f:3: link.wan.up.rate: the up guarantees`,
		wan + onWan + "down.guarantee = \"6mbit\"\n" + rule("link.wan", "hours = \"tue 09:00-18:00\"\nrate = \"5mbit\""): `f:2: link.wan.down.rate: the down guarantees of proxy.web add up to 6 Mbit/s, but the link may have only 5 Mbit/s on Tuesday at 09:00`,
		wan + onWan + rule("proxy.web", "after = \"1s\"\nup.guarantee = \"3mbit\""):                                      `f:3: link.wan.up.rate: the up guarantees`,
		wan + onWan + rule("proxy.web", "from = \"::1\"\nguarantee = \"1mbit\""):                                         `f:10: proxy.web.rule[1].guarantee: belongs to the whole proxy`,

		web + "[proxy.web.admit]\nper = \"client\"": `f:4: proxy.web.admit.limit: is required`,
		web + `admit = "5/s"`:                       `f:4: proxy.web.admit: is a table`,
		web + `admit.limit = 5`:                     `f:4: proxy.web.admit.limit: "5" is not a count for an interval: write "5/s"`,
		web + `admit.limit = "0.5/s"`:               `f:4: proxy.web.admit.limit: "0.5/s" is not a whole count`,
		web + `admit.rate = "5/s"`:                  `f:4: proxy.web.admit.rate: unknown key: the keys here are admit.limit,`,
		web + `admit = { limit = "5/s", algorithm = "sliding-log", burst = 2 }`: `f:4: proxy.web.admit.burst: is for "token-bucket" and "leaky-bucket"`,

		"[proxy.a]\nlisten = 1\nupstream = []":                                 `f:3: proxy.a.upstream: is empty`,
		"[proxy.a]\nlisten = 1\nupstream = [\"a:1\", \"a:1\"]":                 `f:3: proxy.a.upstream: "a:1" is listed twice`,
		"[proxy.a]\nlisten = 1\nupstream = [\"a:1\", \"forward\"]":             `f:3: proxy.a.upstream: "forward" cannot be one of several`,
		"[proxy.a]\nlisten = 1\nupstream = [\"a:1\", \"localhost:1\"]":         `f:3: proxy.a.upstream: "localhost:1" leads back`,
		web + "protocol = \"udp\"\nsend_proxy_protocol = \"v2\"":               `f:5: proxy.web.send_proxy_protocol: is for TCP`,
		web + "accept_proxy_protocol = true":                                   `f:4: proxy.web.accept_proxy_protocol: "true" is not an address or a CIDR`,
		web + rule("proxy.web", "chance = \"1%\"\nmax_client_connections = 1"): `f:6: proxy.web.rule[1].max_client_connections: belongs to a client`,
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngave %v\nwant %s", text, err, want)
		}
	}
}

func TestGuaranteesMayFollowTheLinksHours(t *testing.T) {
	const night = "hours = \"22:00-06:00\"\n"
	text := wan + "[[link.wan.rule]]\n" + night + "rate = \"1gbit\"\n" + onWan + "[[proxy.web.rule]]\n" + night + "guarantee = \"1gbit\""
	if _, err := Parse("f", []byte(text)); err != nil {
		t.Error(err)
	}
}
