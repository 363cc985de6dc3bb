package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run the proxies of a configuration file, or one proxy described by flags",
		UsageText: "weir run --config FILE\nweir run --listen ADDRESS --upstream HOST:PORT [flags]",
		Description: directionsHelp + `

On SIGINT or SIGTERM, weir stops accepting connections and waits up to the --drain
time for open connections to finish. A second signal resets them at once.
SIGHUP reads the file again.

Examples:
   weir run --config weir.toml
   weir run --listen 8080 --upstream app.internal:80 --down-rate 10mbit --up-rate 1mbit
   weir run --listen :5201 --upstream 10.0.0.2:5201 --protocol both --client-rate 2MB/s`,
		Flags:  slices.Concat([]cli.Flag{configFlag(), adminFlag()}, keyFlags(), processFlags("info")),
		Action: run,
	}
}

func run(c *cli.Context) error {
	signals := catchSignals()
	service, err := startService(c, func() (config.Config, error) { return loadConfig(c, nil) })
	if err != nil {
		return err
	}
	signals.serve(c.Context, service)
	return nil
}
