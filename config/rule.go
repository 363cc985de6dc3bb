package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/shaper/fault"
)

// A Rule changes shaping keys while all of its conditions hold. Rules come from a file,
// from flags or from [Proxy.AddRule], or are written as Go values.
type Rule struct {
	Name string

	// From limits the rule to these clients. An empty list means every client.
	From []netip.Prefix
	// Together counts all clients in From as one client.
	Together bool
	// Chance is the probability that the rule applies to a connection or flow, which is
	// decided once for each. Zero means always, and [NoChance] means never.
	Chance fault.Probability

	// Hours limits the rule to some times of the week.
	Hours Hours
	// After is the time from the proxy's first traffic to the start of the rule. For is how
	// long the rule then lasts, and zero means forever. Every is the period at which the
	// rule repeats, and zero means that it does not repeat.
	After, For, Every time.Duration

	// MaxClientConnections replaces the proxy's limit, unless it is zero.
	MaxClientConnections int

	changes []change
}

// NoChance is the Chance of a rule that never applies. In a file it is written "0%".
const NoChance fault.Probability = -1

// ruleKeys are the keys of a rule, other than its shaping keys.
var ruleKeys = keyTable[Rule]{
	{name: "name", value: field(func(r *Rule) *string { return &r.Name }, names), onLinks: true},
	{
		name: "from", value: prefixesField(func(r *Rule) *[]netip.Prefix { return &r.From }),
		show: func(r *Rule) string { return joinPrefixes(r.From, ",") }, common: true,
	},
	{name: "together", value: field(func(r *Rule) *bool { return &r.Together }, booleans)},
	{
		name: "chance", value: field(func(r *Rule) *fault.Probability { return &r.Chance }, chances),
		show: func(r *Rule) string { return textIf(r.Probability() != 1, formatPercentage(r.Probability())) }, synonyms: "probability toxicity",
	},
	{name: "hours", value: field(func(r *Rule) *Hours { return &r.Hours }, unrestricted(ParseHours)), onLinks: true, common: true},
	{name: "after", value: field(func(r *Rule) *time.Duration { return &r.After }, upTo(Never, ParseDuration)), onLinks: true, common: true},
	{name: "for", value: field(func(r *Rule) *time.Duration { return &r.For }, positiveDurations), onLinks: true, synonyms: "duration"},
	{name: "every", value: field(func(r *Rule) *time.Duration { return &r.Every }, positiveDurations), onLinks: true},
	{name: "max_client_connections", value: field(func(r *Rule) *int { return &r.MaxClientConnections }, connectionLimits)},
}

// A change sets one shaping key in one direction. Rules and overrides are made of changes.
type change struct {
	direction Direction
	key       *key[Shaping]
	text      string // The value as it was written.
	apply     func(*Shaping)
}

// These placeholders are the keys of the changes that do not come from shapingKeys.
var (
	profileKey  = &key[Shaping]{name: "profile"} // The change applies a profile.
	functionKey = &key[Shaping]{name: "change"}  // The change was added by Rule.Change.
)

// Change makes the rule call f, for an effect that no key can express, such as adding to
// the delay of earlier rules. Listings show the description. In a selective rule, f must
// not change the limits of clients or of the whole proxy.
func (r *Rule) Change(d Direction, description string, f func(*Shaping)) {
	r.changes = append(slices.Clip(r.changes), change{d, functionKey, description, f})
}

// Apply makes the rule's changes for one direction to s.
func (r *Rule) Apply(d Direction, s *Shaping) {
	for _, c := range r.changes {
		if c.direction == d {
			c.apply(s)
		}
	}
}

// Label returns the name of rules[i], or its number if it has no name. Numbers start at 1.
func Label(rules []Rule, i int) string { return cmp.Or(rules[i].Name, strconv.Itoa(i+1)) }

// Probability returns the probability that the rule applies to a connection, from 0 to 1.
func (r *Rule) Probability() fault.Probability { return max(0, cmp.Or(r.Chance, 1)) }

// Selective reports whether the rule applies to only some connections, because of From or Chance.
func (r *Rule) Selective() bool { return len(r.From) > 0 || r.Probability() < 1 }

// Profile returns the name of the profile that the rule sets, or "" if it sets none.
func (r *Rule) Profile() (name string) {
	for _, c := range r.changes {
		if c.key == profileKey {
			name = c.text
		}
	}
	return name
}

// LimitsClients reports whether the rule sets a rate for each client. per is the proxy's ProfilePer.
func (r *Rule) LimitsClients(per Per) bool {
	return slices.ContainsFunc(r.changes, func(c change) bool { return c.key.perClient || c.key == profileKey && per == PerClient })
}

// sets reports whether the rule sets a shaping key in either direction.
func (r *Rule) sets(key string) bool { return r.setsIn(Up, key) || r.setsIn(Down, key) }

// setsIn reports whether the rule sets any of the shaping keys in one direction.
func (r *Rule) setsIn(d Direction, keys ...string) bool {
	return slices.ContainsFunc(r.changes, func(c change) bool { return c.direction == d && slices.Contains(keys, c.key.name) })
}

// Due reports whether After, For and Every make the rule active at the given time since
// the proxy's first traffic. It also returns how long that answer stays true, which is
// [Never] if the answer is final.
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
