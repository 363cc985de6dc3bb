package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/console"
	"github.com/weir/weir/config"
)

const targetHelp = `TARGET is a proxy (such as web), a link (link.wan) or a proxy's named rule (web/acme).`

func setCommand() *cli.Command {
	return withAdminClient(setOverrides, &cli.Command{
		Name:      "set",
		Usage:     "override shaping settings of a running weir",
		UsageText: "weir set [--for TIME] TARGET KEY=VALUE...",
		Args:      true,
		Description: targetHelp + `
The change applies at once, to open connections too. It lasts until "weir unset"
or a reload, and is not written to the configuration file.

Examples:
   weir set web down.rate=1mbit delay=80ms
   weir set web profile=3g
   weir set --for 5s web state=stall`,
		Flags: []cli.Flag{&cli.StringFlag{Name: "for", Usage: "undo the change after this `TIME`"}},
	})
}

func setOverrides(c *cli.Context, client console.Client, args []string) error {
	if len(args) < 2 {
		return usagef("give a target and at least one KEY=VALUE, as in: weir set web rate=1mbit")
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
		if key == "" || value == "" {
			return usagef("%q is not KEY=VALUE: write it like rate=1mbit, and quote a value that has spaces", arg)
		}
		patch[key] = value
	}
	return sendPatch(c, client, args[0], patch)
}

func unsetCommand() *cli.Command {
	return withAdminClient(unsetOverrides, &cli.Command{
		Name:      "unset",
		Usage:     "remove overrides, and return to the configured settings",
		UsageText: "weir unset TARGET [KEY...]",
		Args:      true,
		Description: targetHelp + `
If no KEY is given, all overrides of the target are removed.

Examples:
   weir unset web
   weir unset web down.rate`,
	})
}

func unsetOverrides(c *cli.Context, client console.Client, args []string) error {
	if len(args) == 0 {
		return usagef("give a target, as in: weir unset web")
	}
	keys := args[1:]
	if len(keys) == 0 {
		keys = []string{string(config.Up), string(config.Down)} // A direction stands for all of its keys.
	}
	patch := make(config.Patch)
	for _, key := range keys {
		patch[key] = ""
	}
	return sendPatch(c, client, args[0], patch)
}

// sendPatch changes the overrides of a target, and prints the target's new settings.
func sendPatch(c *cli.Context, client console.Client, target string, patch config.Patch) error {
	status, err := client.Set(c.Context, target, patch, c.String("for"))
	if err != nil {
		return err
	}
	_, wanted := config.SplitTarget(target)
	for _, t := range status.Targets() {
		if _, name := config.SplitTarget(t.Target); name == wanted {
			_, err = fmt.Print(console.FormatSettings(t, status.Time), console.FormatPortErrors(status))
		}
	}
	return err
}

func reloadCommand() *cli.Command {
	return withAdminClient(reload, &cli.Command{
		Name:      "reload",
		Usage:     "make a running weir read its configuration file again",
		UsageText: "weir reload",
		Description: `Reloads the file as SIGHUP does, and prints the result. If the whole file can be
applied, it takes effect and all overrides are removed. Otherwise nothing changes.
Open connections are not interrupted.`,
	})
}

func reload(c *cli.Context, client console.Client, _ []string) error {
	result, err := client.Reload(c.Context)
	if errors.As(err, new(*console.APIError)) {
		return fmt.Errorf("not reloaded; nothing has changed:\n%w", err)
	} else if err != nil {
		return err
	}
	_, err = fmt.Print(console.FormatReload(result))
	return err
}
