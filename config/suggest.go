package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// synonyms maps the names that other tools use to weir's keys, both spelt as flags.
var synonyms = map[string]string{
	"bandwidth": "rate", "bw": "rate", "bwlimit": "rate", "bitrate": "rate", "throughput": "rate", "throttle": "rate",
	"limit": "rate", "speed": "rate", "limit-rate": "rate", "rate-limit": "rate", "max-rate": "rate",
	"upload": "up-rate", "uplink": "up-rate", "download": "down-rate", "downlink": "down-rate",
	"latency": "delay", "lag": "delay", "rtt": "delay", "ping": "delay",
	"packet-loss": "loss", "drop": "loss", "drop-rate": "loss", "loss-rate": "loss", "plr": "loss", "dup": "duplicate",
	"buffer": "queue", "queue-size": "queue", "probability": "chance", "toxicity": "chance", "duration": "for",
	"bind": "listen", "port": "listen", "address": "listen", "local": "listen",
	"target": "upstream", "backend": "upstream", "server": "upstream", "proxy-pass": "upstream",
	"remote": "upstream", "destination": "upstream", "upstreams": "upstream",
	"timeout": "idle-timeout", "maxconn": "max-connections", "priority": "weight", "proto": "protocol",
	"whitelist": "allow", "allowlist": "allow", "blacklist": "deny", "blocklist": "deny", "denylist": "deny",
	"rules": "rule", "preset": "profile", "file": "config", "verbose": "log-level",
}

// directionSynonyms maps the first word of a key to the direction that it names.
var directionSynonyms = map[string]Direction{"up": Up, "upload": Up, "uplink": Up, "down": Down, "download": Down, "downlink": Down}

// ClosestKey returns the key or flag that word is a synonym or a likely misspelling
// of. It returns nothing if there is none among the candidates.
func ClosestKey(word string, candidates []string) string {
	name, prefix := plainName(word), ""
	if first, rest, found := strings.Cut(name, "-"); found && directionSynonyms[first] != "" {
		name, prefix = rest, string(directionSynonyms[first])+"-"
	}
	meant := func(synonym string) string {
		if i := slices.IndexFunc(candidates, func(c string) bool { return plainName(c) == prefix+synonyms[synonym] }); i >= 0 {
			return candidates[i]
		}
		return ""
	}
	if guess := cmp.Or(meant(name), Closest(prefix+name, candidates)); guess != "" {
		return guess
	}
	// A misspelt synonym counts only if it is long, since short words resemble too many others.
	return unless(len(name) < 6, meant(Closest(name, slices.Sorted(maps.Keys(synonyms)))))
}

// plainName returns a name in the one spelling in which names are compared.
func plainName(name string) string { return flagName(strings.ToLower(name)) }

// listKeys names all of a few keys, and only the common ones of many.
func listKeys(known []string) string {
	const most = 10
	if len(known) <= most {
		return "the keys here are " + strings.Join(known, ", ")
	}
	common := slices.DeleteFunc([]string{"listen", "upstream", "from", "hours", "after", "rate", "delay", "loss", "state"},
		func(key string) bool { return !slices.Contains(known, key) })
	return "common keys here are " + strings.Join(common, ", ") + "; see the configuration reference for the rest"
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
	if guess := ClosestKey(word, candidates); guess != "" {
		return fmt.Sprintf("did you mean %s?", guess)
	}
	return listKeys(known)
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
	} else if guess := ClosestKey(word, append(slices.Clone(known), "up.rate", "down.rate")); guess != "" {
		return fmt.Sprintf("did you mean %s?", guess)
	}
	return listKeys(known)
}

// Closest returns the candidate that word is a likely misspelling of, or nothing.
func Closest(word string, candidates []string) (closest string) {
	const longest = 40 // of any key or flag
	if len(word) > longest {
		return ""
	}
	least := 3 + len(word)/4
	for _, c := range candidates {
		// A wrong letter costs as much as two that changed places.
		if edits := smetrics.WagnerFischer(plainName(word), plainName(c), 1, 1, 2); edits < least {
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
