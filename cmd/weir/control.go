package main

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/console"
	"github.com/weir/weir/config"
)

// controlCommand completes a command that talks to a running weir.
func controlCommand(command *cli.Command, action func(*cli.Context, console.Client, []string) error) *cli.Command {
	command.Flags = append(command.Flags,
		&cli.StringFlag{Name: "admin", Value: config.DefaultAdmin, EnvVars: []string{"WEIR_ADMIN"}, Usage: "the `ADDRESS` of weir's admin server, or unix:PATH"},
		&cli.PathFlag{Name: "token-file", Usage: "read the token from this `FILE`, instead of WEIR_TOKEN", TakesFile: true})
	command.Action = func(c *cli.Context) error {
		if slices.Contains(c.Args().Slice(), "--help") {
			return cli.ShowSubcommandHelp(c)
		}
		args, err := takeLateFlags(c)
		if err != nil {
			return err
		}
		if len(args) > 0 && !command.Args {
			return usagef("unexpected argument %q; see %s --help", args[0], c.Command.HelpName)
		}
		var client console.Client
		if client.Address, err = adminAddress(c); err != nil {
			return err
		}
		if !c.IsSet("token-file") {
			client.Token, err = tokenFrom("WEIR_TOKEN")
		} else if client.Token, err = config.ReadToken(c.Path("token-file")); err != nil {
			err = usagef("--token-file: %w", err)
		}
		if err == nil {
			err = action(c, client, args)
		}
		if refused, ok := errors.AsType[*console.RefusedError](err); ok && (refused.Status == http.StatusBadRequest || refused.Status == http.StatusNotFound) {
			return usageError{err}
		}
		return err
	}
	return command
}

// takeLateFlags returns the arguments without the flags among them, which package
// cli reads only in front.
func takeLateFlags(c *cli.Context) (args []string, err error) {
	tally, err := tallyFlags(c)
	if err != nil {
		return nil, err
	}
	for rest := c.Args().Slice(); len(rest) > 0; rest = rest[1:] {
		name, isFlag := strings.CutPrefix(rest[0], "--")
		if !isFlag {
			args = append(args, rest[0])
			continue
		}
		name, value, given := strings.Cut(name, "=")
		if !given && len(rest) > 1 {
			rest = rest[1:]
			value = rest[0]
		}
		if i := slices.IndexFunc(c.Command.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }); i >= 0 {
			if err := tally.add(c.Command.Flags[i]); err != nil {
				return nil, err
			}
		}
		if c.Set(name, value) != nil {
			return nil, usagef("unexpected %q: write keys like rate=1mbit; see %s --help", "--"+name, c.Command.HelpName)
		}
	}
	return args, nil
}
