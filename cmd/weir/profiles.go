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
		Usage:     "list the network profiles that --profile accepts",
		UsageText: "weir profiles",
		Description: `A profile sets the rates and the delay of a typical network. Each direction is
delayed by half of the round-trip time, and a new TCP connection waits one whole
round trip for its handshake. To change one value of a profile, give that flag or
key as well.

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
