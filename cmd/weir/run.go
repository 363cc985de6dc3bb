package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/proxy"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run the proxies of a file, or one proxy from flags",
		UsageText: "weir run --config FILE\nweir run --listen ADDRESS --upstream HOST:PORT [flags]",
		Description: directionsHelp + `

SIGINT or SIGTERM stops accepting and waits for open connections, up to the
drain time. A second one ends them at once.

Examples:
   weir run --config weir.toml
   weir run --listen 8080 --upstream app.internal:80 --down-rate 10mbit --up-rate 1mbit
   weir run --listen :5201 --upstream 10.0.0.2:5201 --protocol both --client-rate 2MB/s`,
		Flags:  slices.Concat([]cli.Flag{configFlag()}, keyFlags(), processFlags("info")),
		Action: run,
	}
}

func run(c *cli.Context) error {
	cfg, err := loadConfig(c, nil)
	if err != nil {
		return err
	}
	options, err := loadOptions(c)
	if err != nil {
		return err
	}

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not take the traffic with it
	server, err := proxy.Start(cfg, options)
	if err != nil {
		return err
	}

	options.Log.Info("stopping: no new connections; signal again to end at once", "signal", (<-signals).String(), "drain", cfg.Drain.String())
	drain, endNow := context.WithTimeout(c.Context, cfg.Drain)
	defer endNow()
	go func() {
		<-signals
		endNow()
	}()
	if server.Shutdown(drain) != nil {
		options.Log.Warn("the connections that were still open have been reset")
	}
	return nil
}
