package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Describe lists every setting in force in a fixed order, including the defaults.
// Impairments and lists appear only where they are set.
func (c *Config) Describe() string { return c.describe(true) }

// DescribeBrief is like [Config.Describe], but lists only the settings that are set and
// have an effect.
func (c *Config) DescribeBrief() string { return strings.TrimPrefix(c.describe(false), "\n") }

func (c *Config) describe(withDefaults bool) string {
	var text strings.Builder
	write := func(prefix string, rows ...row) {
		for _, r := range rows {
			fmt.Fprintf(&text, "%-24s %s\n", prefix+r.name, r.value)
		}
	}
	writeSection := func(s section, own []row) {
		fmt.Fprintf(&text, "\n[%s]\n", s.path())
		write("", own...)
		for _, d := range directions {
			write(string(d)+".", s.shapingKeys().rows(s.shaping(d), withDefaults)...)
		}
		if implied := s.up.connectDelay(s.down); s.proxy != nil && s.proxy.Protocol.HasTCP() && !s.up.setsConnectDelay() && implied > 0 {
			write("", row{"connect_delay", implied.String() + " (the round trip)"})
		}
		for i, r := range *s.rules {
			write("", row{rulePart(i), r.String()})
		}
	}

	write("", topKeys.rows(c, withDefaults)...)
	members := c.linkMembers()
	for _, l := range c.Links {
		writeSection(l.section(), append(memberRows(members[l.Name]), linkKeys.rows(&l, withDefaults)...))
	}
	for _, p := range c.Proxies {
		writeSection(p.section(), proxyKeys.rows(&p, withDefaults))
	}
	return text.String()
}

// A row is one line of a listing.
type row struct{ name, value string }

// memberRows says which direction of each member uses each direction of a link.
func memberRows(members []*Proxy) (rows []row) {
	for _, d := range directions {
		var users []string
		for _, p := range members {
			users = append(users, path{p.Name, string(p.OnLink(d))}.String())
		}
		rows = append(rows, row{string(d) + " is shared by", strings.Join(users, ", ")})
	}
	return rows
}

// rows returns a row for each key that has a value to show in t.
func (keys keyTable[T]) rows(t *T, withDefaults bool) (rows []row) {
	for _, k := range keys {
		if k.unlisted || k.dependsOn != "" && !keys.find(k.dependsOn).value.isSet(t) {
			continue
		}
		var value string
		if k.show != nil {
			value = k.show(t)
		} else if k.value.isSet(t) {
			value = k.value.format(t)
		}
		if value == "" && withDefaults {
			value = k.defaultText
			if k.computeDefault != nil {
				value = k.computeDefault(t)
			}
		}
		if value != "" {
			rows = append(rows, row{k.name, value})
		}
	}
	return rows
}

// summarizedRateKeys are the rates in FormatLimits: first the limits, and then the guarantee.
var summarizedRateKeys = slices.Concat(byteRateKeys, packetRateKeys, guaranteeKeys).filter(func(k *key[Shaping]) bool { return k.summary != nil })

// FormatLimits summarizes the rates and impairments that are set in s, on one line.
func FormatLimits(s Shaping) string {
	var rates []string
	for _, k := range summarizedRateKeys {
		if phrase := k.summary(&s); phrase != "" {
			rates = append(rates, phrase)
		}
	}
	phrases := []string{cmp.Or(strings.Join(rates, ", "), unlimited)}
	for _, r := range impairmentKeys.rows(&s, true) {
		phrases = append(phrases, r.name+" "+r.value)
	}
	return strings.Join(phrases, ", ")
}
