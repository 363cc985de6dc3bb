package config

import (
	"slices"
	"strings"
)

// flagProxy is the name of the proxy that flags describe.
const flagProxy = "default"

// A Scope is what a key belongs to.
type Scope uint8

// The scopes.
const (
	TopScope       Scope = iota // the whole process
	ProxyScope                  // one proxy
	ShapingScope                // both directions of a proxy
	DirectionScope              // one of them
)

// A Flag is a key as the command line spells it: down.client_rate is
// down-client-rate.
type Flag struct {
	Name string
	// Help describes it. A word in backquotes names its value.
	Help  string
	Scope Scope
	// Repeats says that it may be given more than once.
	Repeats bool
	// Switch says that it takes no value, and stands for true.
	Switch bool
	path   path
}

// Flags returns a flag for every key but those of links.
func Flags() []Flag {
	proxy := path{"proxy", flagProxy}
	flags := flagsOf(topKeys, TopScope, nil, "")
	flags = append(flags, flagsOf(proxyKeys, ProxyScope, proxy, "")...)
	flags = append(flags, flagsOf(shapingKeys, ShapingScope, proxy, "")...)
	flags = append(flags, Flag{
		Name: "rule", Scope: ShapingScope, Repeats: true,
		Help: "conditions plus shaping keys: a `RULE` like 'after=10s for=5s state=stall'",
	})
	for _, d := range directions {
		flags = append(flags, flagsOf(shapingKeys, DirectionScope, proxy, string(d)+".")...)
	}
	return flags
}

func flagsOf[T any](keys []key[T], scope Scope, under path, prefix string) (flags []Flag) {
	for _, k := range keys {
		if name := prefix + k.name; k.help != "" {
			flags = append(flags, Flag{Name: flagName(name), Help: k.help, Scope: scope, Repeats: takesList(k.name), Switch: !strings.Contains(k.help, "`"), path: slices.Concat(under, strings.Split(name, "."))})
		}
	}
	return flags
}

var keyToFlag = strings.NewReplacer(".", "-", "_", "-")

func flagName(key string) string { return keyToFlag.Replace(key) }

// FromFlags returns a configuration of one proxy. lookUp returns the values that a
// flag was given, by name. A problem is of type [Errors].
func FromFlags(lookUp func(name string) []string) (Config, error) {
	entries := []entry{{path: path{"proxy", flagProxy}, form: table}}
	for _, f := range Flags() {
		switch values := lookUp(f.Name); {
		case f.Name == "rule":
			for _, text := range values {
				entries = append(entries, ruleEntries(entries[0].path, text)...)
			}
		case len(values) > 0:
			entries = append(entries, entry{path: f.path, text: strings.Join(values, ",")})
		}
	}
	b := newBuilder("")
	b.addAll(entries)
	config, errs := b.finish()
	for _, e := range errs {
		if e.Key = "--" + strings.TrimPrefix(e.Key, "proxy."+flagProxy+"."); !strings.HasPrefix(e.Key, "--rule") {
			e.Key = flagName(e.Key)
		}
	}
	return config, errs.orNil()
}
