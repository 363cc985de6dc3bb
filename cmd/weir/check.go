package main

import (
	"fmt"

	"github.com/urfave/cli/v2"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "validate a file or flags, and print the settings in force",
		UsageText: "weir check --config FILE\nweir check --listen ADDRESS --upstream HOST:PORT [flags]",
		Description: `It binds nothing and looks up no name. The exit status is 2 for any problem.

` + directionsHelp + `

Example:
   weir check --config weir.toml`,
		Flags: append([]cli.Flag{configFlag()}, keyFlags()...),
		Action: func(c *cli.Context) error {
			cfg, err := loadConfig(c, nil)
			if err == nil {
				_, err = fmt.Fprint(c.App.Writer, cfg.Describe())
			}
			return err
		},
	}
}
