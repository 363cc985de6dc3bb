package main

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/child"
	"github.com/weir/weir/config"
)

// An exitStatusError makes weir exit with that status and print nothing more.
type exitStatusError int

func (exitStatusError) Error() string { return "the command failed" }

// shapingFlagsFirst replaces the list of flags in package cli's help template. That list
// sorts the categories by name, which puts the shaping flags last.
const shapingFlagsFirst = `{{range .VisibleFlagCategories}}{{if eq .Name "Shaping"}}` + flagCategory + `{{end}}{{end}}` +
	`{{range .VisibleFlagCategories}}{{if ne .Name "Shaping"}}` + flagCategory + `{{end}}{{end}}`

const flagCategory = "\n   {{or .Name `General`}}\n{{range .Flags}}\n   {{.}}{{end}}\n"

func execCommand() *cli.Command {
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a command and shape its network traffic",
		UsageText: "weir exec [flags] -- COMMAND [ARGUMENT...]",
		Description: `Starts a forward proxy on a free loopback port, and runs COMMAND with http_proxy,
https_proxy and all_proxy set to it. With --upstream or --config, weir starts
those proxies instead, and COMMAND must connect to them. COMMAND finds the first
proxy's address in WEIR_ADDRESS.

weir exits with COMMAND's exit status. If COMMAND succeeds, weir still exits with 1
when no traffic came through, or when the forward proxy refused a request.

` + directionsHelp + `

Examples:
   weir exec --profile 3g -- curl https://example.com
   weir exec --profile 3g --loss 2% --rule 'after=10s for=5s state=stall' -- git clone https://example.com/repo
   weir exec --listen 5433 --upstream localhost:5432 --delay 50ms -- psql -h 127.0.0.1 -p 5433`,
		Flags: slices.Concat(
			[]cli.Flag{configFlag(), adminFlag(), &cli.BoolFlag{Name: "allow-unused", Usage: "do not fail when no traffic came through weir"}},
			keyFlags(), processFlags("warn")),
		CustomHelpTemplate: strings.Replace(cli.CommandHelpTemplate, `{{template "visibleFlagCategoryTemplate" .}}`, shapingFlagsFirst, 1),
		Action:             runExec,
	}
}

func runExec(c *cli.Context) error {
	if !c.Args().Present() {
		return usageWithHelpf(c, "give the command to run after --")
	}
	service, err := startService(c, func() (config.Config, error) {
		return readConfig(c, map[string]string{"listen": "0", "upstream": config.Forward})
	})
	if err != nil {
		return err
	}
	defer service.Close()
	command := child.Command{
		Args:        c.Args().Slice(),
		Service:     service,
		Report:      c.App.ErrWriter,
		JSON:        strings.EqualFold(c.String("log-format"), "json"),
		AllowUnused: c.Bool("allow-unused"),
		Interactive: isTerminal(os.Stdin),
	}
	if status := command.Run(c.Context); status != 0 {
		return exitStatusError(status)
	}
	return nil
}
