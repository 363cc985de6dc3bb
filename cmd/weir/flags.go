package main

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
)

const directionsHelp = `Each shaping flag holds for both directions, each on its own. With --up- or
--down- in front, as in --down-rate, it holds for one: up is client to upstream.`

func configFlag() cli.Flag {
	return &cli.PathFlag{Name: "config", Aliases: []string{"c"}, Usage: "read the proxies from this TOML `FILE`", TakesFile: true}
}

// keyFlags returns the configuration's keys as flags, but for some.
func keyFlags(except ...string) (flags []cli.Flag) {
	categories := map[config.Scope]string{
		config.TopScope:     "Process",
		config.ProxyScope:   "Proxy",
		config.ShapingScope: "Shaping",
	}
	for _, f := range config.Flags() {
		switch {
		case slices.Contains(except, f.Name):
		case f.Switch:
			flags = append(flags, &cli.BoolFlag{Name: f.Name, Usage: f.Help, Category: categories[f.Scope], DisableDefaultText: true})
		case f.Repeats:
			flags = append(flags, &cli.StringSliceFlag{Name: f.Name, Usage: f.Help, Category: categories[f.Scope]})
		default:
			flags = append(flags, &cli.StringFlag{Name: f.Name, Usage: f.Help, Category: categories[f.Scope], Hidden: f.Scope == config.DirectionScope})
		}
	}
	return flags
}

func processFlags(level string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-level", Value: level, Usage: "the least `LEVEL` to log: debug, info, warn or error", Category: "Process"},
		&cli.StringFlag{Name: "log-format", Value: "text", Usage: "`text` or json", Category: "Process"},
		&cli.StringFlag{Name: "disable", EnvVars: []string{"WEIR_DISABLE"}, Usage: "a `LIST` of Linux fast paths to do without: splice, gro, gso, gather or all", Category: "Process"},
	}
}

// loadConfig is readConfig for a command without arguments.
func loadConfig(c *cli.Context, defaults map[string]string) (config.Config, error) {
	if c.Args().Present() {
		if arg := c.Args().First(); strings.HasSuffix(arg, ".toml") {
			return config.Config{}, usagef("unexpected argument %q: write --config %s", arg, arg)
		}
		return config.Config{}, usagef("unexpected argument %q: a value with a space needs quotes; see %s --help", c.Args().First(), c.Command.HelpName)
	}
	return readConfig(c, defaults)
}

// readConfig reads the file, or else the flags, with defaults for those not given.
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
		return config.Config{}, usagef("give --config FILE, or --listen and --upstream; see %s --help", c.Command.HelpName)
	}
	return config.FromFlags(func(name string) []string { return values[name] })
}

func loadOptions(c *cli.Context) (options proxy.Options, err error) {
	var level slog.Level
	if level.UnmarshalText([]byte(c.String("log-level"))) != nil {
		return options, usagef("--log-level: %q is not debug, info, warn or error", c.String("log-level"))
	}
	switch format, handling := c.String("log-format"), (&slog.HandlerOptions{Level: level}); strings.ToLower(format) {
	case "text":
		options.Log = slog.New(slog.NewTextHandler(c.App.ErrWriter, handling))
	case "json":
		options.Log = slog.New(slog.NewJSONHandler(c.App.ErrWriter, handling))
	default:
		return options, usagef("--log-format: %q is not text or json", format)
	}
	if options.Disable, err = listener.ParseFastPaths(c.String("disable")); err != nil {
		return options, usagef("--disable: %w", err)
	}
	return options, nil
}

// badFlag turns the flag package's complaint into one with a way out.
func badFlag(c *cli.Context, err error, _ bool) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return usagef("%w; see %s --help", err, c.Command.HelpName)
	}
	var names []string
	for _, f := range c.Command.Flags {
		names = append(names, f.Names()[0])
	}
	return usagef("unknown flag %q%s", "--"+name, hint(c, "--", config.ClosestKey(name, names)))
}

// hint offers a guess at what was meant, or the help if the guess is empty.
func hint(c *cli.Context, prefix, guess string) string {
	if guess != "" {
		return fmt.Sprintf(": did you mean %s%s?", prefix, guess)
	}
	return fmt.Sprintf("; see %s --help", c.Command.HelpName)
}
