package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/admin"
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

func tokenFromEnvironment() (config.Secret, error) {
	text := os.Getenv("WEIR_TOKEN")
	token, err := config.ParseToken(text)
	if err != nil && text != "" {
		return "", usagef("WEIR_TOKEN %w", err)
	}
	return token, nil
}

// startService runs what load returns, which it calls again for each reload.
func startService(c *cli.Context, load func() (config.Config, error)) (*admin.Service, error) {
	options := admin.Options{Version: c.App.Version, Load: func() (config.Config, error) {
		cfg, err := load()
		if err == nil && c.IsSet("admin") {
			cfg.Admin.Listen, err = adminAddress(c)
		}
		return cfg, err
	}}
	cfg, err := options.Load()
	if err != nil {
		return nil, err
	}
	if options.Options, err = loadOptions(c); err != nil {
		return nil, err
	}
	if options.Token, err = tokenFromEnvironment(); err != nil {
		return nil, err
	}
	return admin.Start(cfg, options)
}
