package config

import (
	"slices"
	"strings"
)

// FlagProxy is the name of the proxy that flags describe.
const FlagProxy = "default"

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
	path  path
}

// Flags returns a flag for every key.
func Flags() []Flag {
	proxy := path{"proxy", FlagProxy}
	flags := flagsOf(topKeys, TopScope, nil, "")
	flags = append(flags, flagsOf(proxyKeys, ProxyScope, proxy, "")...)
	flags = append(flags, flagsOf(shapingKeys, ShapingScope, proxy, "")...)
	for _, d := range directions {
		flags = append(flags, flagsOf(shapingKeys, DirectionScope, proxy, string(d)+".")...)
	}
	return flags
}

func flagsOf[T any](keys []key[T], scope Scope, under path, prefix string) []Flag {
	flags := make([]Flag, len(keys))
	for i, k := range keys {
		name := prefix + k.name
		flags[i] = Flag{Name: flagName(name), Help: k.help, Scope: scope, path: slices.Concat(under, strings.Split(name, "."))}
	}
	return flags
}

func flagName(key string) string { return strings.NewReplacer(".", "-", "_", "-").Replace(key) }

// FromFlags returns a configuration of one proxy. lookUp returns the value of a
// flag, by name, if it was given. A problem is of type [Errors].
func FromFlags(lookUp func(name string) (value string, given bool)) (Config, error) {
	entries := []entry{{path: path{"proxy", FlagProxy}, form: table}}
	for _, f := range Flags() {
		if text, given := lookUp(f.Name); given {
			entries = append(entries, entry{path: f.path, text: text})
		}
	}
	b := build(entries)
	config, errs := b.finish()
	for _, e := range errs {
		e.Key = "--" + flagName(strings.TrimPrefix(e.Key, "proxy."+FlagProxy+"."))
	}
	return config, errs.orNil()
}
