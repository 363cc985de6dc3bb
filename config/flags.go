package config

import (
	"slices"
	"strings"
)

// flagProxy is the path of the one proxy that flags describe.
var flagProxy = path{"proxy", "default"}

// A Scope is the part of a configuration that a flag sets.
type Scope uint8

// The scopes.
const (
	TopScope       Scope = iota // The whole process.
	ProxyScope                  // The proxy.
	ShapingScope                // Both directions of the proxy.
	DirectionScope              // One direction of the proxy.
)

// A Flag is a key as it is written on the command line: down.client_rate is
// down-client-rate.
type Flag struct {
	Name string
	// Help is the help text. A word in backquotes names the flag's value.
	Help  string
	Scope Scope
	// Repeats is true if the flag may be given more than once.
	Repeats bool
	// Switch is true if the flag takes no value, and sets its key to true.
	Switch bool
	path   path
}

// Flags returns a flag for every key, except for the keys that only a file can have.
func Flags() []Flag {
	rule := Flag{
		Name: "rule", Scope: ShapingScope, Repeats: true,
		Help: "shaping keys that apply under conditions: a `RULE` like 'after=10s for=5s state=stall'",
	}
	return slices.Concat(
		topKeys.flags(TopScope, nil, ""),
		proxyKeys.flags(ProxyScope, flagProxy, ""),
		shapingKeys.flags(ShapingScope, flagProxy, ""),
		[]Flag{rule},
		shapingKeys.flags(DirectionScope, flagProxy, "up."),
		shapingKeys.flags(DirectionScope, flagProxy, "down."),
	)
}

// flags returns a flag for each key that has help. The flag sets prefix+name in the given table.
func (keys keyTable[T]) flags(scope Scope, table path, prefix string) (flags []Flag) {
	for _, k := range keys {
		if name := prefix + k.name; k.help != "" {
			flags = append(flags, Flag{
				Name: flagName(name), Help: k.help, Scope: scope,
				Repeats: k.value.takesList, Switch: !strings.Contains(k.help, "`"),
				path: slices.Concat(table, strings.Split(name, ".")),
			})
		}
	}
	return flags
}

// flagName spells a key as a flag, and keyName spells a shaping flag or a rule's flag as a key.
var (
	flagName = strings.NewReplacer(".", "-", "_", "-").Replace
	keyName  = strings.NewReplacer("up-", "up.", "down-", "down.", "-", "_").Replace
)

// FromFlags returns a configuration with one proxy. lookUp returns the values that were
// given for the flag with a name. Problems are returned as [Errors].
func FromFlags(lookUp func(name string) []string) (Config, error) {
	entries := []entry{{path: flagProxy, kind: table}}
	for _, f := range Flags() {
		switch values := lookUp(f.Name); {
		case f.Name == "rule":
			for _, text := range values {
				entries = append(entries, ruleEntries(flagProxy, text)...)
			}
		case len(values) > 0:
			entries = append(entries, entry{path: f.path, text: strings.Join(values, ",")})
		}
	}
	b := newBuilder("")
	b.addAll(entries)
	config, errs := b.finish()
	for _, e := range errs {
		e.Key = "--" + strings.TrimPrefix(e.Key, flagProxy.String()+".")
		if !strings.HasPrefix(e.Key, "--rule") { // Inside a rule, keys keep the spelling of a file.
			e.Key = flagName(e.Key)
		}
	}
	return config, errs.orNil()
}
