package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/shaper/fault"
)

// A Rule is conditions plus shaping keys. It applies while all of its conditions
// hold. Rules come from a file, from flags, from [Proxy.AddRule], or are
// written as a value.
type Rule struct {
	Name string

	From []netip.Prefix // empty for every client
	// Together counts the clients of From as one.
	Together bool
	// Chance is the share of connections and flows that the rule applies to, drawn
	// once for each. Zero means all of them, and [NoChance] means none.
	Chance fault.Probability

	Hours Hours
	// The rule starts After the proxy's first traffic, lasts For if that is not
	// zero, and starts again Every if that is not.
	After, For, Every time.Duration

	// MaxClientConnections replaces the proxy's, unless it is zero.
	MaxClientConnections int

	changes []change
}

// NoChance is the Chance of a rule that never applies. A file spells it "0%".
const NoChance fault.Probability = -1

// Probability returns the share of connections that the rule applies to, from 0 to 1.
func (r *Rule) Probability() fault.Probability { return max(0, cmp.Or(r.Chance, 1)) }

// A change is one shaping key of a rule, for one direction.
type change struct {
	direction Direction
	key, text string
	apply     func(*Shaping)
}

// Change adds to the rule what no key can say, such as a delay on top of the earlier
// rules' delay. It is listed as what. Where the rule picks out some connections, f
// must leave the limits of clients and of the whole proxy alone.
func (r *Rule) Change(d Direction, what string, f func(*Shaping)) {
	r.changes = append(slices.Clip(r.changes), change{d, functionKey, what, f})
}

// functionKey is the key of a change that Rule.Change has added.
const functionKey = "change"

// Apply sets the rule's keys for a direction in s.
func (r *Rule) Apply(d Direction, s *Shaping) {
	for _, c := range r.changes {
		if c.direction == d {
			c.apply(s)
		}
	}
}

// Label returns the name of the rule at an index, or else its number.
func Label(rules []Rule, i int) string { return cmp.Or(rules[i].Name, strconv.Itoa(i+1)) }

// Selective reports whether the rule picks out some connections.
func (r *Rule) Selective() bool { return len(r.From) > 0 || r.Probability() < 1 }

// Profile returns the name of the preset that the rule sets, if any.
func (r *Rule) Profile() (name string) {
	for _, c := range r.changes {
		if c.key == "profile" {
			name = c.text
		}
	}
	return name
}

// LimitsClients reports whether the rule sets a client's rates.
func (r *Rule) LimitsClients(per Per) bool {
	return r.sets("client_rate") || r.sets("client_packet_rate") || per == PerClient && r.sets("profile")
}

func (r *Rule) sets(key string) bool {
	return slices.ContainsFunc(r.changes, func(c change) bool { return c.key == key })
}

// Due reports whether the rule's time has come, so long after the first traffic,
// and how long that stays so. It is [Never] if for good.
func (r *Rule) Due(elapsed time.Duration) (due bool, stays time.Duration) {
	if elapsed -= r.After; elapsed < 0 {
		return false, -elapsed
	}
	if r.Every > 0 {
		elapsed %= r.Every
	}
	switch {
	case r.For == 0:
		return true, Never
	case elapsed < r.For:
		return true, r.For - elapsed
	case r.Every > 0:
		return false, r.Every - elapsed
	default:
		return false, Never
	}
}

// AddRule adds a rule as the flag spells it: "after=10s for=5s state=stall". A
// problem is of type [Errors].
func (p *Proxy) AddRule(text string) error {
	b := newBuilder("")
	b.config.Proxies = []Proxy{*p}
	return b.addRule(b.config.Proxies[0].holder(), &p.Rules, text)
}

// addRule adds a rule to the builder's only proxy or link, and if that succeeds
// stores all of its rules.
func (b *builder) addRule(h holder, rules *[]Rule, text string) error {
	b.index[h.path.String()], *h.rules = 0, slices.Clip(*h.rules)
	b.addAll(ruleEntries(h.path, text))
	if b.errs == nil {
		*rules = *h.rules
	}
	return b.errs.orNil()
}

var assignment = regexp.MustCompile(`(?:^|[\s,;]+)([\w.-]+)\s*=\s*`)

// plainKey returns a key as a file spells it, also if it was spelt as a flag.
func plainKey(key string) string {
	return flagToKey.Replace(key)
}

var flagToKey = strings.NewReplacer("up-", "up.", "down-", "down.", "-", "_")

// ruleEntries splits a rule at each key, so that a value may have spaces.
func ruleEntries(holder path, text string) []entry {
	under := slices.Concat(holder, path{"rule"})
	entries := []entry{{path: under, form: tableList}}
	found := assignment.FindAllStringSubmatchIndex(text, -1)
	if len(found) == 0 || strings.TrimSpace(text[:found[0][0]]) != "" {
		return []entry{{path: under, text: text}}
	}
	for i, m := range found {
		end := len(text)
		if i+1 < len(found) {
			end = found[i+1][0]
		}
		name := plainKey(text[m[2]:m[3]])
		if raw := strings.TrimSpace(text[m[1]:end]); name == "name" && strings.Contains(raw, " ") && !strings.ContainsAny(raw[:1], `"'`) {
			return []entry{{path: under, text: text}} // it would swallow a word that lacks its "="
		}
		entries = append(entries, entry{path: slices.Concat(under, strings.Split(name, ".")), text: strings.Trim(text[m[1]:end], " \t\"'")})
	}
	return entries
}

// String returns the rule as the flag spells it.
func (r *Rule) String() string {
	var words []string
	for _, k := range ruleKeys {
		if shown := k.show(r); shown != "" {
			words = append(words, k.name+"="+shown)
		}
	}
	for _, c := range r.changes {
		words = append(words, fmt.Sprintf("%s.%s=%s", c.direction, c.key, path{c.text}))
	}
	return strings.Join(words, " ")
}

var ruleKeys = []key[Rule]{
	{"name", "", field(func(r *Rule) *string { return &r.Name }, tableNames), func(r *Rule) string { return unless(r.Name == "", path{r.Name}.String()) }},
	{"from", "", prefixes(func(r *Rule) *[]netip.Prefix { return &r.From }), func(r *Rule) string { return formatPrefixes(r.From, "") }},
	{"together", "", field(func(r *Rule) *bool { return &r.Together }, booleans), func(r *Rule) string { return unless(!r.Together, "true") }},
	{"chance", "", field(func(r *Rule) *fault.Probability { return &r.Chance }, chances), func(r *Rule) string { return unless(r.Probability() == 1, formatShare(r.Probability())) }},
	{"hours", "", field(func(r *Rule) *Hours { return &r.Hours }, unrestricted(ParseHours)), func(r *Rule) string { return r.Hours.String() }},
	{"after", "", field(func(r *Rule) *time.Duration { return &r.After }, upTo(Never, ParseDuration)), func(r *Rule) string { return unless(r.After == 0, r.After.String()) }},
	{"for", "", field(func(r *Rule) *time.Duration { return &r.For }, positiveDurations), func(r *Rule) string { return unless(r.For == 0, r.For.String()) }},
	{"every", "", field(func(r *Rule) *time.Duration { return &r.Every }, positiveDurations), func(r *Rule) string { return unless(r.Every == 0, r.Every.String()) }},
	{
		"max_client_connections", "", field(func(r *Rule) *int { return &r.MaxClientConnections }, connectionCaps),
		func(r *Rule) string { return showCap(r.MaxClientConnections) },
	},
}
