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
	for i := range c.Proxies {
		p := &c.Proxies[i]
		fmt.Fprintf(&text, "\n[%s]\n", path{"proxy", p.Name})
		describe(&text, "", proxyKeys, p)
		for _, d := range directions {
			describe(&text, string(d)+".", shapingKeys, p.Shaping(d))
		}
		for i := range p.Rules {
			fmt.Fprintf(&text, "%-24s %s\n", rulePath(p, i)[2], &p.Rules[i])
		}
	}
	return text.String()
}

func describe[T any](text *strings.Builder, prefix string, keys []key[T], of *T) {
	for _, k := range keys {
		if k.show != nil && k.show(of) != "" {
			fmt.Fprintf(text, "%-24s %s\n", prefix+k.name, k.show(of))
		}
	}
}
