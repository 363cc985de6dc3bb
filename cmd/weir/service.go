package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/config"
)

func adminFlag() cli.Flag {
	return &cli.StringFlag{Name: "admin", Usage: "serve the dashboard, the admin API and the metrics at this `ADDRESS`, like 9347 or unix:PATH", Category: "Process"}
}

func adminAddress(c *cli.Context) (string, error) {
	address, err := config.ParseAdminAddress(c.String("admin"))
	if err != nil {
		return "", usagef("--admin: %q %w", c.String("admin"), err)
	}
	return address, nil
}

// tokenFromEnv returns the token in an environment variable, or "" if the variable is empty.
func tokenFromEnv(variable string) (config.Secret, error) {
	text := os.Getenv(variable)
	token, err := config.ParseToken(text)
	if err != nil && text != "" {
		return "", usagef("%s %w", variable, err)
	}
	return token, nil
}

// loadService starts the configuration that load returns. Each reload calls load again.
func loadService(c *cli.Context, load func() (config.Config, error)) (*admin.Service, error) {
	cfg, err := load()
	if err != nil {
		return nil, err
	}
	return startService(c, cfg, load)
}

// startService starts the proxies of cfg and the admin servers. A nil reload function
// means that the service cannot be reloaded.
func startService(c *cli.Context, cfg config.Config, reload func() (config.Config, error)) (_ *admin.Service, err error) {
	options := admin.Options{Version: c.App.Version, Load: reload}
	if options.Options, err = proxyOptions(c); err != nil {
		return nil, err
	}
	// Under exec, a failed dial resets the connection. The command could mistake an HTTP 502
	// from weir for a response from the real server.
	options.ResetFailedRequests = c.Command.Name == "exec"
	if options.Token, err = tokenFromEnv("WEIR_TOKEN"); err != nil {
		return nil, err
	}
	if c.IsSet("admin") {
		if options.Listen, err = adminAddress(c); err != nil {
			return nil, err
		}
	}
	return admin.Start(cfg, options)
}
