package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// otherNames are what other tools call weir's keys.
var otherNames = map[string]string{
	"bandwidth": "rate", "limit": "rate", "speed": "rate", "limit_rate": "rate", "rate_limit": "rate",
	"upload": "up.rate", "download": "down.rate",
	"bind": "listen", "port": "listen", "address": "listen",
	"target": "upstream", "backend": "upstream", "server": "upstream", "proxy_pass": "upstream",
	"timeout": "idle_timeout", "maxconn": "max_connections", "upstreams": "upstream", "priority": "weight",
	"latency": "delay", "packet_loss": "loss", "rules": "rule", "preset": "profile",
}

// fixFor says what to do about an unknown key, whose name is the end of its path.
func fixFor(e entry, name path) string {
	depth := len(e.path) - len(name) - min(e.rule, 1) // 0 at the top, 2 in a proxy or rule, 3 in a direction
	top, shaping := names(topKeys), names(shapingKeys)
	inProxy := slices.Concat(names(proxyKeys), shaping)
	word := name.String()

	var known []string
	switch {
	case depth > 0 && slices.Contains(top, word):
		return "it belongs at the top of the file, above the first table"
	case e.path[0] == "admin" && word == "admin.token":
		return "a token does not belong in this file: give token_file, or set WEIR_TOKEN"
	case topGroups[e.path[0]] != "" && !slices.Contains(top, name[len(name)-1]):
		return "the keys here are " + strings.Join(slices.DeleteFunc(top, func(key string) bool { return !strings.HasPrefix(key, e.path[0]) }), ", ")
	case topGroups[e.path[0]] != "":
		return "it belongs at the top of the file, above the first table"
	case e.path[0] == "link" && depth > 0:
		return fixInLink(e, name)
	case depth == 2 && e.rule == 0 && name[0] == "admit":
		return "the keys here are " + strings.Join(names(admitKeys), ", ")
	case (depth == 3 || e.rule > 0) && slices.Contains(inProxy, word):
		return fmt.Sprintf("it belongs to the whole proxy, directly under [%s]", e.path[:2])
	case depth > 0 && slices.Contains(names(ruleKeys), word):
		return fmt.Sprintf("it belongs directly in a rule, which starts with [[%s.rule]]", e.path[:2])
	case depth == 0 && (e.form != scalar || len(name) > 1):
		return "each proxy is a table with its name, like [proxy.web], and each link like [link.wan]"
	case depth == 0 && slices.Contains(inProxy, word):
		return "it belongs in a proxy's table, like [proxy.web]"
	case depth == 0:
		known = top
	case depth == 3:
		known = shaping
	case e.rule > 0:
		known = slices.Concat(names(ruleKeys), shaping)
	default:
		known = slices.Concat(inProxy, []string{"rule"})
	}

	candidates := slices.Clone(known)
	if depth == 2 {
		for _, d := range directions {
			candidates = append(candidates, string(d))
			for _, k := range shaping {
				candidates = append(candidates, string(d)+"."+k)
			}
		}
	}
	if len(name) == 2 && slices.Contains(directions[:], Direction(name[1])) {
		word = name[1] + "." + name[0] // rate.down
	}
	if guess := Closest(cmp.Or(otherNames[word], word), candidates); guess != "" {
		return fmt.Sprintf("did you mean %s?", guess)
	}
	return "the keys here are " + strings.Join(known, ", ")
}

func fixInLink(e entry, name path) string {
	known := names(linkKeys)
	if e.rule > 0 {
		known = append(known, names(linkRuleKeys)...)
	} else if len(e.path) == 3 {
		known = append(known, names(linkOwnKeys)...)
	}
	if word := name.String(); find(proxyKeys, name) != nil || find(shapingKeys, name) != nil {
		return "it belongs in the table of a proxy on the link. A link takes " + strings.Join(known, ", ")
	} else if guess := Closest(cmp.Or(otherNames[word], word), append(slices.Clone(known), "up.rate", "down.rate")); guess != "" {
		return fmt.Sprintf("did you mean %s?", guess)
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// Closest returns the candidate that word is a likely misspelling of, or nothing.
func Closest(word string, candidates []string) (closest string) {
	const longest = 40 // of any key or flag
	if len(word) > longest {
		return ""
	}
	plain := func(s string) string { return flagName(strings.ToLower(s)) }
	least := 3 + len(word)/4
	for _, c := range candidates {
		// A wrong letter costs as much as two that changed places.
		if edits := smetrics.WagnerFischer(plain(word), plain(c), 1, 1, 2); edits < least {
			closest, least = c, edits
		}
	}
	return closest
}

func names[T any](keys []key[T]) []string {
	all := make([]string, len(keys))
	for i, k := range keys {
		all[i] = k.name
	}
	return all
}
