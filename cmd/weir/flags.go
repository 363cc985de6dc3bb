package main

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
)

const directionsHelp = `A shaping flag applies to each direction separately: --rate 1mbit allows 1 Mbit/s
up and 1 Mbit/s down. To shape one direction, add --up- or --down-, as in
--down-rate. Up is from the client to the upstream, and down is the way back.`

func configFlag() cli.Flag {
	return &cli.PathFlag{Name: "config", Aliases: []string{"c"}, Usage: "read the proxies from this TOML `FILE`", TakesFile: true}
}

// keyFlags returns a flag for each configuration key, except for the named flags. The --up-
// and --down- forms are hidden from the help, where directionsHelp explains them.
func keyFlags(except ...string) (flags []cli.Flag) {
	categories := map[config.Scope]string{
		config.TopScope:     "Process",
		config.ProxyScope:   "Proxy",
		config.ShapingScope: "Shaping",
	}
	for _, f := range config.Flags() {
		category := categories[f.Scope]
		if strings.HasPrefix(f.Name, "profile") { // A profile is a key of the proxy, but sets its shaping.
			category = categories[config.ShapingScope]
		}
		switch {
		case slices.Contains(except, f.Name):
		case f.Switch:
			flags = append(flags, &cli.BoolFlag{Name: f.Name, Usage: f.Help, Category: category, DisableDefaultText: true})
		case f.Repeats:
			flags = append(flags, &cli.StringSliceFlag{Name: f.Name, Usage: f.Help, Category: category})
		default:
			flags = append(flags, &cli.StringFlag{Name: f.Name, Usage: f.Help, Category: category, Hidden: f.Scope == config.DirectionScope})
		}
	}
	return flags
}

// processFlags returns the flags that proxyOptions reads.
func processFlags(defaultLogLevel string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-level", Value: defaultLogLevel, Usage: "log messages of this `LEVEL` and above: debug, info, warn or error", Category: "Process"},
		&cli.StringFlag{Name: "log-format", Value: "text", Usage: "the log's `FORMAT`: text or json", Category: "Process"},
		&cli.StringFlag{Name: "disable", EnvVars: []string{"WEIR_DISABLE"}, Usage: "turn off this comma-separated `LIST` of Linux fast paths: splice, gro, gso, gather or all", Category: "Process"},
	}
}

// loadConfig is like readConfig, for a command that takes no arguments.
func loadConfig(c *cli.Context, defaults map[string]string) (config.Config, error) {
	if arg := c.Args().First(); strings.HasSuffix(arg, ".toml") {
		return config.Config{}, usagef("unexpected argument %q: write --config %s", arg, arg)
	} else if c.Args().Present() {
		return config.Config{}, usageWithHelpf(c, "unexpected argument %q: a value with a space needs quotes", arg)
	}
	return readConfig(c, defaults)
}

// readConfig builds the configuration from the --config file, or else from the flags.
// The defaults, by flag name, stand in for flags that were not given.
func readConfig(c *cli.Context, defaults map[string]string) (config.Config, error) {
	var given []string
	values := make(map[string][]string)
	for _, f := range config.Flags() {
		if value, ok := defaults[f.Name]; ok {
			values[f.Name] = []string{value}
		}
		if c.IsSet(f.Name) {
			given = append(given, "--"+f.Name)
			values[f.Name] = []string{c.String(f.Name)}
			if f.Repeats {
				values[f.Name] = c.StringSlice(f.Name)
			}
		}
	}

	switch {
	case c.IsSet("config") && given != nil:
		return config.Config{}, usagef("--config cannot be combined with %s: put that setting in the file", strings.Join(given, ", "))
	case c.IsSet("config"):
		cfg, err := config.Load(c.Path("config"))
		if err != nil {
			return cfg, usageError{err}
		}
		return cfg, nil
	case given == nil && defaults == nil:
		return config.Config{}, usageWithHelpf(c, "give --config FILE, or --listen and --upstream")
	}
	return config.FromFlags(func(name string) []string { return values[name] })
}

// proxyOptions builds the logger and the set of disabled fast paths from processFlags.
func proxyOptions(c *cli.Context) (options proxy.Options, err error) {
	var level slog.Level
	if level.UnmarshalText([]byte(c.String("log-level"))) != nil {
		return options, usagef("--log-level: %q is not debug, info, warn or error", c.String("log-level"))
	}
	handlerOptions := &slog.HandlerOptions{Level: level}
	switch format := c.String("log-format"); strings.ToLower(format) {
	case "text":
		options.Log = slog.New(slog.NewTextHandler(c.App.ErrWriter, handlerOptions))
	case "json":
		options.Log = slog.New(slog.NewJSONHandler(c.App.ErrWriter, handlerOptions))
	default:
		return options, usagef("--log-format: %q is not text or json", format)
	}
	if options.Disable, err = listener.ParseFastPaths(c.String("disable")); err != nil {
		return options, usagef("--disable: %w", err)
	}
	return options, nil
}
