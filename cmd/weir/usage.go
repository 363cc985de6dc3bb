package main

import (
	"flag"
	"fmt"
	"io"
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

// seenFlags holds the long names of the single-value flags that were given. It serves to
// reject a repeated flag, of which package cli would silently keep the last value.
type seenFlags map[string]bool

// scanLeadingFlags records the flags in front of a command's arguments. It returns a usage
// error for the first single-value flag that is given twice.
func scanLeadingFlags(c *cli.Context) (seenFlags, error) {
	seen := make(seenFlags)
	var repeated error
	set := flag.NewFlagSet(c.Command.Name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, f := range c.Command.Flags {
		define := set.Func
		if _, isSwitch := f.(*cli.BoolFlag); isSwitch {
			define = set.BoolFunc
		}
		for _, name := range f.Names() {
			define(name, "", func(string) error {
				repeated = seen.add(f)
				return repeated
			})
		}
	}
	// The parent context's arguments are the command's name and everything after it.
	_ = set.Parse(c.Lineage()[1].Args().Tail()) // Package cli reports the other errors.
	return seen, repeated
}

// add records a use of f. It returns a usage error if f takes one value and was seen before.
func (seen seenFlags) add(f cli.Flag) error {
	switch f.(type) {
	case *cli.BoolFlag, *cli.StringSliceFlag:
		return nil
	}
	name := f.Names()[0]
	if seen[name] {
		return usagef("--%s is given twice, but takes one value: keep one", name)
	}
	seen[name] = true
	return nil
}

func rejectRepeatedFlags(c *cli.Context) error {
	_, err := scanLeadingFlags(c)
	return err
}

// explainCommandFlagError is like explainFlagError, but first looks for a repeated flag.
// Package cli's own error is unclear when a flag is given under two names, such as -c and
// --config.
func explainCommandFlagError(c *cli.Context, err error, isSubcommand bool) error {
	if repeated := rejectRepeatedFlags(c); repeated != nil {
		return repeated
	}
	return explainFlagError(c, err, isSubcommand)
}
