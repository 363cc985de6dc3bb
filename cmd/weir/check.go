package main

import (
	"fmt"

	"github.com/urfave/cli/v2"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "validate a file or flags, and print the settings",
		UsageText: "weir check [--all] --config FILE\nweir check [--all] --listen ADDRESS --upstream HOST:PORT [flags]",
		Description: `Prints the settings that are set and have an effect; --all adds the defaults.
It opens no port and looks up no host name. The exit status is 2 for any problem.

` + directionsHelp + `

Example:
   weir check --config weir.toml`,
		Flags: append([]cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "all", Usage: "also print the settings that are at their defaults", DisableDefaultText: true},
		}, keyFlags()...),
		Action: func(c *cli.Context) error {
			cfg, err := loadConfig(c, nil)
			if err != nil {
				return err
			}
			describe := cfg.DescribeBrief
			if c.Bool("all") {
				describe = cfg.Describe
			}
			_, err = fmt.Fprint(c.App.Writer, describe())
			return err
		},
	}
}
