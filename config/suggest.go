package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// synonyms maps the names that other tools use to weir's names, both spelt as flags.
// commonKeys are the keys to mention when there are too many to list.
var synonyms, commonKeys = collectSuggestions()

func collectSuggestions() (synonyms map[string]string, common []string) {
	// These synonyms stand for names that have no key declaration of their own.
	synonyms = map[string]string{
		"upload": "up-rate", "uplink": "up-rate", "download": "down-rate", "downlink": "down-rate",
		"rules": "rule", "file": "config", "verbose": "log-level",
	}
	common = slices.Concat(proxyKeys.addSynonyms(synonyms), ruleKeys.addSynonyms(synonyms), shapingKeys.addSynonyms(synonyms))
	return synonyms, common
}

// addSynonyms adds the synonyms of the keys to a map, and returns the names of the common keys.
func (keys keyTable[T]) addSynonyms(to map[string]string) (common []string) {
	for _, k := range keys {
		for synonym := range strings.FieldsSeq(k.synonyms) {
			to[synonym] = flagName(k.name)
		}
	}
	return keys.filter(func(k *key[T]) bool { return k.common }).names()
}

// directionSynonyms maps the first word of a key to the direction that it names.
var directionSynonyms = map[string]Direction{"up": Up, "upload": Up, "uplink": Up, "down": Down, "download": Down, "downlink": Down}

// ClosestKey returns the candidate key or flag of which word is a synonym or a likely
// misspelling. It returns "" if there is none.
func ClosestKey(word string, candidates []string) string {
	name, prefix := normalize(word), ""
	if first, rest, found := strings.Cut(name, "-"); found && directionSynonyms[first] != "" {
		name, prefix = rest, string(directionSynonyms[first])+"-"
	}
	bySynonym := func(synonym string) string {
		if i := slices.IndexFunc(candidates, func(c string) bool { return normalize(c) == prefix+synonyms[synonym] }); i >= 0 {
			return candidates[i]
		}
		return ""
	}
	// A misspelt synonym counts only if it is long, since a short word resembles too many others.
	if guess := cmp.Or(bySynonym(name), Closest(prefix+name, candidates)); guess != "" || len(name) < 6 {
		return guess
	}
	return bySynonym(Closest(name, slices.Sorted(maps.Keys(synonyms))))
}

// Closest returns the candidate of which word is a likely misspelling, by edit distance.
// It returns "" if there is none.
func Closest(word string, candidates []string) (closest string) {
	const maxLength = 40 // No key or flag is longer.
	if len(word) > maxLength {
		return ""
	}
	best := 3 + len(word)/4
	for _, c := range candidates {
		// A substitution costs 2, so a wrong letter counts the same as two swapped letters.
		if distance := smetrics.WagnerFischer(normalize(word), normalize(c), 1, 1, 2); distance < best {
			closest, best = c, distance
		}
	}
	return closest
}

// normalize returns a key or flag in the one spelling in which names are compared.
func normalize(name string) string { return flagName(strings.ToLower(name)) }

func didYouMean(guess string) string { return "did you mean " + guess + "?" }

// listKeys names the known keys, or only the common ones if there are many.
func listKeys(known []string) string {
	const maxListed = 10
	if len(known) <= maxListed {
		return "the keys here are " + strings.Join(known, ", ")
	}
	common := slices.DeleteFunc(slices.Clone(commonKeys), func(key string) bool { return !slices.Contains(known, key) })
	return "common keys here are " + strings.Join(common, ", ") + "; see the configuration reference for the rest"
}

// guessOrList suggests the candidate that is closest to word, or else lists the known keys.
func guessOrList(word string, candidates, known []string) string {
	if guess := ClosestKey(word, candidates); guess != "" {
		return didYouMean(guess)
	}
	return listKeys(known)
}

const belongsAtTop = "it belongs at the top of the file, above the first table"

// suggestKey says what to do about an entry with an unknown key. name is the end of the
// entry's path: the part that was looked up and not found.
func suggestKey(e entry, name path) string {
	switch {
	case len(name) == len(e.path):
		return suggestAtTop(e)
	case topKeys.find(name.String()) != nil:
		return belongsAtTop
	case e.path[0] == "link":
		return suggestInLink(e, name)
	default:
		return suggestInProxy(e, name)
	}
}

func suggestAtTop(e entry) string {
	word, inTopTable := e.path.String(), topTables[e.path[0]] != ""
	switch {
	case word == "admin.token":
		return "a token does not belong in this file: give token_file, or set WEIR_TOKEN"
	case inTopTable && topKeys.find(e.path[len(e.path)-1]) != nil:
		return belongsAtTop
	case inTopTable:
		return listKeys(topKeys.filter(func(k *key[Config]) bool { return strings.HasPrefix(k.name, e.path[0]) }).names())
	case e.kind != scalar || len(e.path) > 1:
		return "each proxy is a table with its name, like [proxy.web], and each link like [link.wan]"
	case isProxyKey(word):
		return "it belongs in a proxy's table, like [proxy.web]"
	default:
		return guessOrList(word, topKeys.names(), topKeys.names())
	}
}

func isProxyKey(name string) bool {
	return proxyKeys.find(name) != nil || shapingKeys.find(name) != nil
}

func suggestInProxy(e entry, name path) string {
	word, inRule, inDirection := name.String(), e.rule > 0, isDirection(e.name()[0])
	var known []string
	switch {
	case !inRule && !inDirection && name[0] == "admit":
		return listKeys(admitKeys.names())
	case (inRule || inDirection) && isProxyKey(word):
		return fmt.Sprintf("it belongs to the whole proxy, directly under [%s]", e.path[:2])
	case ruleKeys.find(word) != nil:
		return fmt.Sprintf("it belongs directly in a rule, which starts with [[%s.rule]]", e.path[:2])
	case inDirection:
		known = shapingKeys.names()
	case inRule:
		known = slices.Concat(ruleKeys.names(), shapingKeys.names())
	default:
		known = slices.Concat(proxyKeys.names(), shapingKeys.names(), []string{"rule"})
	}

	candidates := slices.Clone(known)
	if !inDirection {
		for _, d := range directions {
			candidates = append(candidates, string(d))
			for _, k := range shapingKeys {
				candidates = append(candidates, string(d)+"."+k.name)
			}
		}
	}
	if len(name) == 2 && isDirection(name[1]) {
		word = name[1] + "." + name[0] // The user wrote rate.down for down.rate.
	}
	return guessOrList(word, candidates, known)
}

func suggestInLink(e entry, name path) string {
	known := linkShapingKeys.names()
	if e.rule > 0 {
		known = append(known, linkRuleKeys.names()...)
	} else if len(e.path) == 3 {
		known = append(known, linkKeys.names()...)
	}
	if isProxyKey(name.String()) {
		return "it belongs in the table of a proxy on the link. A link takes " + strings.Join(known, ", ")
	}
	return guessOrList(name.String(), slices.Concat(known, []string{"up.rate", "down.rate"}), known)
}
