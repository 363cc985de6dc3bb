package main

import (
	"flag"
	"io"

	"github.com/urfave/cli/v2"
)

// A flagTally counts how often each flag that takes one value was given, by the
// flag's long name. Package cli would keep the last value and ignore the others.
type flagTally map[string]int

// tallyFlags counts the flags in front of a command's arguments. It returns a usage
// error for the first flag that takes one value and is given twice.
func tallyFlags(c *cli.Context) (flagTally, error) {
	tally := make(flagTally)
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
				repeated = tally.add(f)
				return repeated
			})
		}
	}
	// The parent's arguments are the command's name and all that follows it.
	_ = set.Parse(c.Lineage()[1].Args().Tail()) // Package cli reports the other errors.
	return tally, repeated
}

// add counts one use of f, and returns a usage error if that is one too many.
func (t flagTally) add(f cli.Flag) error {
	switch f.(type) {
	case *cli.BoolFlag, *cli.StringSliceFlag:
		return nil
	}
	name := f.Names()[0]
	if t[name]++; t[name] > 1 {
		return usagef("--%s is given twice, but takes one value: keep one", name)
	}
	return nil
}

func refuseRepeatedFlags(c *cli.Context) error {
	_, err := tallyFlags(c)
	return err
}

// badCommandFlag is like badFlag, but first looks for a repeated flag, because package
// cli has an unclear error of its own for one that is given under two names.
func badCommandFlag(c *cli.Context, err error, isSubcommand bool) error {
	if repeated := refuseRepeatedFlags(c); repeated != nil {
		return repeated
	}
	return badFlag(c, err, isSubcommand)
}
