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

// A clientAction is the body of a command that calls the admin API of a running weir. It
// receives the command's arguments without the flags.
type clientAction func(c *cli.Context, client console.Client, args []string) error

// withAdminClient adds the flags --admin and --token-file to a command, and makes the
// command run action with a client for that admin server.
func withAdminClient(action clientAction, command *cli.Command) *cli.Command {
	command.Flags = append(command.Flags,
		&cli.StringFlag{Name: "admin", Value: config.DefaultAdmin, EnvVars: []string{"WEIR_ADMIN"}, Usage: "the `ADDRESS` of weir's admin server: a port, HOST:PORT or unix:PATH"},
		&cli.PathFlag{Name: "token-file", Usage: "read the admin token from this `FILE` instead of WEIR_TOKEN", TakesFile: true})
	command.Action = func(c *cli.Context) error {
		if slices.Contains(c.Args().Slice(), "--help") {
			return cli.ShowSubcommandHelp(c)
		}
		args, err := parseTrailingFlags(c)
		if err != nil {
			return err
		}
		if len(args) > 0 && !command.Args {
			return usageWithHelpf(c, "unexpected argument %q", args[0])
		}
		client, err := newAdminClient(c)
		if err != nil {
			return err
		}
		err = action(c, client, args)
		if e, ok := errors.AsType[*console.APIError](err); ok && (e.StatusCode == http.StatusBadRequest || e.StatusCode == http.StatusNotFound) {
			return usageError{err}
		}
		return err
	}
	return command
}

func newAdminClient(c *cli.Context) (client console.Client, err error) {
	if client.Address, err = adminAddress(c); err != nil {
		return client, err
	}
	if !c.IsSet("token-file") {
		client.Token, err = tokenFromEnv("WEIR_TOKEN")
	} else if client.Token, err = config.ReadToken(c.Path("token-file")); err != nil {
		err = usagef("--token-file: %w", err)
	}
	return client, err
}

// parseTrailingFlags sets the flags that follow a command's first argument, where package
// cli stops parsing. It returns the remaining arguments.
func parseTrailingFlags(c *cli.Context) (args []string, err error) {
	seen, err := scanLeadingFlags(c)
	if err != nil {
		return nil, err
	}
	for rest := c.Args().Slice(); len(rest) > 0; rest = rest[1:] {
		name, isFlag := strings.CutPrefix(rest[0], "--")
		if !isFlag {
			args = append(args, rest[0])
			continue
		}
		name, value, hasValue := strings.Cut(name, "=")
		if !hasValue && len(rest) > 1 {
			rest = rest[1:]
			value = rest[0]
		}
		if i := slices.IndexFunc(c.Command.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }); i >= 0 {
			if err := seen.add(c.Command.Flags[i]); err != nil {
				return nil, err
			}
		}
		if c.Set(name, value) != nil {
			return nil, usageWithHelpf(c, "unexpected %q: write keys without dashes, like rate=1mbit", "--"+name)
		}
	}
	return args, nil
}
