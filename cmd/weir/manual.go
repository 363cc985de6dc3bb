package main

import (
	"fmt"

	"github.com/urfave/cli/v2"
)

// manualCommand is for packagers.
func manualCommand() *cli.Command {
	return &cli.Command{
		Name:   "manual",
		Usage:  "print the man page",
		Hidden: true,
		Action: func(c *cli.Context) error {
			page, err := c.App.ToManWithSection(1)
			if err == nil {
				_, err = fmt.Fprint(c.App.Writer, page)
			}
			return err
		},
	}
}
