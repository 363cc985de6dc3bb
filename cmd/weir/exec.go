package main

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/weir/weir/cmd/weir/internal/child"
	"github.com/weir/weir/config"
)

// A status ends weir with that exit status, and nothing more to say.
type status int

func (status) Error() string { return "the command failed" }

func execCommand() *cli.Command {
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a command behind a shaped forward proxy, or beside proxies",
		UsageText: "weir exec [flags] -- COMMAND [ARGUMENT...]",
		Description: `It starts a forward proxy on a free loopback port, and points the command's proxy
variables at it. With --upstream or --config it runs those proxies instead.
WEIR_ADDRESS holds the first proxy's address.

It exits as the command did, but fails if nothing came through weir, or if the
forward proxy had to refuse a request.

` + directionsHelp + `

Examples:
   weir exec --profile 3g -- curl https://example.com
   weir exec --profile 3g --loss 2% --rule 'after=10s for=5s state=stall' -- git clone https://example.com/repo
   weir exec --listen 5433 --upstream localhost:5432 --delay 50ms -- psql -h 127.0.0.1 -p 5433`,
		Flags: slices.Concat(
			[]cli.Flag{configFlag(), adminFlag(), &cli.BoolFlag{Name: "allow-unused", Usage: "succeed even if nothing came through weir"}},
			keyFlags(), processFlags("warn")),
		Action: func(c *cli.Context) error {
			if !c.Args().Present() {
				return usagef("give the command to run, after --; see %s --help", c.Command.HelpName)
			}
			service, err := loadService(c, func() (config.Config, error) {
				return readConfig(c, map[string]string{"listen": "0", "upstream": config.Forward})
			})
			if err != nil {
				return err
			}
			defer service.Close()
			code := child.Command{
				Args: c.Args().Slice(), Server: service.Server, Report: c.App.ErrWriter, JSON: strings.EqualFold(c.String("log-format"), "json"),
				AllowUnused: c.Bool("allow-unused"), Interactive: term.IsTerminal(int(os.Stdin.Fd())),
			}.Run(c.Context)
			if code != 0 {
				return status(code)
			}
			return nil
		},
	}
}
