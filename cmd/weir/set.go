package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/console"
	"github.com/weir/weir/config"
)

const targetHelp = `A TARGET is a proxy (web), a link (link.wan) or a named rule (web/acme).`

func setCommand() *cli.Command {
	return controlCommand(&cli.Command{
		Name:      "set",
		Usage:     "override shaping keys of a running weir",
		UsageText: "weir set [--for TIME] TARGET KEY=VALUE...",
		Args:      true,
		Description: targetHelp + `
Open connections follow at once. Overrides last until weir unset or a reload.

Examples:
   weir set web down.rate=1mbit delay=80ms
   weir set web profile=3g
   weir set --for 5s web state=stall`,
		Flags: []cli.Flag{&cli.StringFlag{Name: "for", Usage: "go back after this `TIME`"}},
	}, func(c *cli.Context, client console.Client, args []string) error {
		if len(args) < 2 {
			return usagef("give a target and keys: weir set web rate=1mbit")
		}
		if c.IsSet("for") && c.String("for") == "" {
			return usagef("--for needs a time, like 5s")
		}
		patch := make(config.Patch)
		for _, arg := range args[1:] {
			key, value, _ := strings.Cut(arg, "=")
			if patch[key] != "" {
				return usagef("%s is given twice, but takes one value: keep one", key)
			}
			patch[key] = value
			if key == "" || value == "" {
				return usagef("%q is not KEY=VALUE: write it like rate=1mbit, with quotes round any space", arg)
			}
		}
		return override(c, client, args[0], patch)
	})
}

func unsetCommand() *cli.Command {
	return controlCommand(&cli.Command{
		Name:      "unset",
		Usage:     "remove overrides, and go back to the file's settings",
		UsageText: "weir unset TARGET [KEY...]",
		Args:      true,
		Description: targetHelp + `
Without keys, all of its overrides go.

Examples:
   weir unset web
   weir unset web down.rate`,
	}, func(c *cli.Context, client console.Client, args []string) error {
		if len(args) == 0 {
			return usagef("give a target: weir unset web")
		} else if len(args) == 1 {
			args = append(args, string(config.Up), string(config.Down))
		}
		patch := make(config.Patch)
		for _, key := range args[1:] {
			patch[key] = ""
		}
		return override(c, client, args[0], patch)
	})
}

func override(c *cli.Context, client console.Client, target string, patch config.Patch) error {
	status, err := client.Set(c.Context, target, patch, c.String("for"))
	if err != nil {
		return err
	}
	_, name := config.SplitTarget(target)
	for t := range status.Targets() {
		if _, has := config.SplitTarget(t.Target); has == name {
			_, err = fmt.Print(console.InForce(t, status.Time), console.PortTrouble(status))
		}
	}
	return err
}

func reloadCommand() *cli.Command {
	return controlCommand(&cli.Command{
		Name:      "reload",
		Usage:     "have a running weir read its file again",
		UsageText: "weir reload",
		Description: `It does what SIGHUP does, and says how that went. Either all of the file is put in
force and overrides are dropped, or nothing changes. Open connections keep flowing.`,
	}, func(c *cli.Context, client console.Client, _ []string) error {
		reloaded, err := client.Reload(c.Context)
		if errors.As(err, new(*console.RefusedError)) {
			return fmt.Errorf("not reloaded; nothing has changed:\n%w", err)
		} else if err == nil {
			_, err = fmt.Print(console.Reloaded(reloaded))
		}
		return err
	})
}
