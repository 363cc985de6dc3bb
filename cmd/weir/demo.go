package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/demo"
	"github.com/weir/weir/internal/logqueue"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:      "demo",
		Usage:     "run a five-second test on loopback, and compare configured with measured rates",
		UsageText: "weir demo [flags]",
		Description: `Sends TCP and UDP traffic through a proxy to a built-in server, so no setup is
needed. Without shaping flags, the limits are 10mbit down and 2mbit up.

` + directionsHelp + `

Examples:
   weir demo
   weir demo --profile 3g --loss 2%
   weir demo --rate 1gbit --protocol tcp
   weir demo --down-rate 256kbit --up-rate 64kbit --queue 20ms`,
		Flags: append(
			keyFlags("listen", "upstream", "drain", "connect-timeout", "idle-timeout", "max-connections", "udp-replies", "client-prefix-ipv4", "client-prefix-ipv6", "allow", "deny",
				"max-client-connections", "send-proxy-protocol", "accept-proxy-protocol", "admit-limit", "admit-algorithm", "admit-burst", "admit-per"),
			processFlags("error")...),
		Action: func(c *cli.Context) error {
			// These addresses only satisfy validation. The demo replaces them.
			cfg, err := loadConfig(c, map[string]string{"listen": "0", "upstream": "127.0.0.1:1", "protocol": "both"})
			if err != nil {
				return err
			}
			options, err := proxyOptions(c)
			if err != nil {
				return err
			}
			options.Log = logqueue.Wrap(options.Log).Logger // The proxies of all phases share a queue, which keeps their lines in order.
			return demo.Demo{Config: cfg, Options: options, Out: os.Stdout, Redraw: isTerminal(os.Stdout)}.Run(c.Context)
		},
	}
}
