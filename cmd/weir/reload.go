package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/console"
)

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
