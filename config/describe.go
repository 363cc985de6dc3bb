package config

import (
	"fmt"
	"strings"
)

// Describe lists every setting in force, with the defaults worked out, in a
// fixed order. Faults and lists appear where they are set.
func (c *Config) Describe() string {
	var text strings.Builder
	describe(&text, "", topKeys, c)
	members := c.members()
	for i := range c.Links {
		l := &c.Links[i]
		fmt.Fprintf(&text, "\n[%s]\n", l.holder().path)
		for _, d := range directions {
			var sharing []string
			for _, p := range members[l.Name] {
				sharing = append(sharing, fmt.Sprintf("%s.%s", path{p.Name}, p.OnLink(d)))
			}
			fmt.Fprintf(&text, row, d+" is shared by", strings.Join(sharing, ", "))
		}
		describe(&text, "", linkOwnKeys, l)
		l.holder().describe(&text)
	}
	for i := range c.Proxies {
		p := &c.Proxies[i]
		fmt.Fprintf(&text, "\n[%s]\n", p.holder().path)
		describe(&text, "", proxyKeys, p)
		p.holder().describe(&text)
	}
	return text.String()
}

const row = "%-24s %s\n"

func (h holder) describe(text *strings.Builder) {
	for _, d := range directions {
		describe(text, string(d)+".", h.shapingKeys(), h.shaping(d))
	}
	if h.proxy != nil && h.proxy.Protocol.HasTCP() && !h.up.setsConnectDelay() && h.up.connectDelay(h.down) > 0 {
		fmt.Fprintf(text, row, "connect_delay", h.up.connectDelay(h.down).String()+" (the round trip)")
	}
	for i := range *h.rules {
		fmt.Fprintf(text, row, h.rulePath(i)[2], &(*h.rules)[i])
	}
}

func describe[T any](text *strings.Builder, prefix string, keys []key[T], of *T) {
	for _, k := range keys {
		if k.show != nil && k.show(of) != "" {
			fmt.Fprintf(text, row, prefix+k.name, k.show(of))
		}
	}
}
