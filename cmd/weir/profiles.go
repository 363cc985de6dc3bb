package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
)

func profilesCommand() *cli.Command {
	return &cli.Command{
		Name:      "profiles",
		Usage:     "list the presets for --profile",
		UsageText: "weir profiles",
		Description: `Each direction gets half of the round trip, and a new TCP connection waits a
whole one. A flag or key beside a profile overrides that one figure.

Example:
   weir exec --profile 3g --loss 1% -- curl https://example.com`,
		Action: func(c *cli.Context) error {
			table := tabwriter.NewWriter(c.App.Writer, 0, 0, 3, ' ', 0)
			fmt.Fprintln(table, "profile\tdown\tup\tround trip\tsource")
			for _, p := range config.Profiles() {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", p.Name, config.FormatBits(p.Down), config.FormatBits(p.Up), p.RoundTrip, p.Source)
			}
			return table.Flush()
		},
	}
}
