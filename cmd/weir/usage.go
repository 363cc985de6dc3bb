package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
)

// A usageError is a mistake on the command line or in the configuration. It makes weir
// exit with exitUsage.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// usageWithHelpf is like usagef, but ends the message by pointing to the command's help.
func usageWithHelpf(c *cli.Context, format string, args ...any) error {
	return usagef("%w; see %s --help", fmt.Errorf(format, args...), c.Command.HelpName)
}

// unknownCommand returns the error for a misspelled command, with the closest match if
// there is one.
func unknownCommand(c *cli.Context, name string) error {
	var names []string
	for _, command := range c.App.Commands {
		names = append(names, command.Name)
	}
	if closest := config.Closest(name, names); closest != "" {
		return usagef("unknown command %q: did you mean %s?", name, closest)
	}
	return usageWithHelpf(c, "unknown command %q", name)
}

// explainFlagError turns an error of package flag into a usage error. For an unknown flag
// it suggests the closest match.
func explainFlagError(c *cli.Context, err error, _ bool) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return usageWithHelpf(c, "%w", err)
	}
	if closest := config.ClosestKey(name, flagNames(c.Command)); closest != "" {
		return usagef("unknown flag %q: did you mean --%s?", "--"+name, closest)
	}
	return usageWithHelpf(c, "unknown flag %q", "--"+name)
}

// flagNames returns the long name of each flag of a command, including the hidden flags.
func flagNames(command *cli.Command) (names []string) {
	for _, f := range command.Flags {
		names = append(names, f.Names()[0])
	}
	return names
}
