package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/config"
)

func adminFlag() cli.Flag {
	return &cli.StringFlag{Name: "admin", Usage: "serve the dashboard, the API and metrics at this `ADDRESS`, like 9347 or unix:PATH", Category: "Process"}
}

func adminAddress(c *cli.Context) (string, error) {
	address, err := config.ParseAdminAddress(c.String("admin"))
	if err != nil {
		return "", usagef("--admin: %q %w", c.String("admin"), err)
	}
	return address, nil
}

// tokenFrom returns the token in an environment variable, if there is one.
func tokenFrom(variable string) (config.Secret, error) {
	text := os.Getenv(variable)
	token, err := config.ParseToken(text)
	if err != nil && text != "" {
		return "", usagef("%s %w", variable, err)
	}
	return token, nil
}

// loadService runs what load returns, and calls it again for each reload.
func loadService(c *cli.Context, load func() (config.Config, error)) (*admin.Service, error) {
	cfg, err := load()
	if err != nil {
		return nil, err
	}
	return startService(c, cfg, load)
}

func startService(c *cli.Context, cfg config.Config, reload func() (config.Config, error)) (_ *admin.Service, err error) {
	options := admin.Options{Version: c.App.Version, Load: reload}
	if options.Options, err = loadOptions(c); err != nil {
		return nil, err
	}
	// Under exec, the command must not take weir's 502 for its server's answer.
	options.ResetFailedRequests = c.Command.Name == "exec"
	if options.Token, err = tokenFrom("WEIR_TOKEN"); err != nil {
		return nil, err
	}
	if c.IsSet("admin") {
		if options.Listen, err = adminAddress(c); err != nil {
			return nil, err
		}
	}
	return admin.Start(cfg, options)
}
