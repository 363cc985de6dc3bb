// Package config describes proxies, and reads that description from a TOML file
// or from flags.
//
//	cfg, err := config.Parse("weir.toml", []byte(`
//		[proxy.web]
//		listen = 8080
//		upstream = "app.internal:80"
//		down.rate = "10mbit"
//	`))
//
// A [Config] may also be written as a Go value, where a zero field stands for
// the default. Reading is strict, and reports all problems at once as [Errors].
// The package opens no sockets and looks up no host names.
//
// # How a configuration is read
//
//  1. The input is flattened into entries, each a dotted key with its value: a file
//     by load.go and entry.go, flags by flags.go, and a one-line rule by ruletext.go.
//  2. The builder (builder.go) finds the declaration of each entry's key (key.go).
//     The key's value type (valuetype.go, units.go) parses the value. For an unknown
//     key, suggest.go proposes a fix.
//  3. Validation (validate.go) checks the ranges, and the constraints between keys.
//
// A running configuration is changed by rules (rule.go) and by overrides (override.go).
//
// # Adding a shaping key
//
// Add a field to [Shaping], declare the key in shapingkeys.go, and pass the field on in
// [Shaping.Limits] or [Shaping.Faults]. The declaration provides the key in files,
// flags, rules and overrides, along with its validation and its row in [Config.Describe].
// A test requires a row for the key in docs/configuration.md.
package config
