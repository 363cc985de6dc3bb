package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/toxiproxy"
	"github.com/weir/weir/config"
)

// applyToxiproxyAlias inserts the toxiproxy command into the arguments if the binary is
// named like Toxiproxy's server in that project's packages, releases or container image.
func applyToxiproxyAlias(args []string) []string {
	name := strings.TrimSuffix(filepath.Base(args[0]), ".exe")
	if name == "toxiproxy" || strings.HasPrefix(name, "toxiproxy-server") {
		return slices.Insert(args, 1, "toxiproxy")
	}
	return args
}

func toxiproxyCommand() *cli.Command {
	// This maps Toxiproxy's log levels to weir's. As in Toxiproxy, an unknown level means info.
	levels := map[string]string{"trace": "debug", "debug": "debug", "warn": "warn", "error": "error", "fatal": "error", "panic": "error", "disabled": "error"}
	return &cli.Command{
		Name:      "toxiproxy",
		Usage:     "serve Toxiproxy's HTTP API, as a replacement for toxiproxy-server",
		UsageText: "weir toxiproxy [-host HOST] [-port PORT] [-config FILE] [flags]",
		Description: `Works with existing Toxiproxy clients in any language. weir also runs this command
when its binary is named toxiproxy-server. LOG_LEVEL sets the log level.

Anyone who can reach the API can open ports on this host. To require a token, set
TOXIPROXY_AUTH_TOKEN.

Examples:
   weir toxiproxy
   weir toxiproxy -host 0.0.0.0 -config toxiproxy.json --admin 9347`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "host", Value: "localhost", Usage: "the `HOST` for the API to listen on"},
			&cli.StringFlag{Name: "port", Value: "8474", Usage: "the `PORT` for the API to listen on"},
			&cli.PathFlag{Name: "config", Usage: "create the proxies and toxics of this JSON `FILE`", TakesFile: true},
			&cli.Int64Flag{Name: "seed", Usage: "seed the random number generator with this `NUMBER`, for repeatable runs", DefaultText: "random"},
			&cli.BoolFlag{Name: "proxy-metrics", Usage: "serve each proxy's byte counters at /metrics"},
			&cli.BoolFlag{Name: "runtime-metrics", Usage: "serve Go runtime and process metrics at /metrics"},
			&cli.BoolFlag{Name: "version", Usage: "print the version of Toxiproxy whose API is served"},
			adminFlag(),
		}, processFlags(cmp.Or(levels[strings.ToLower(os.Getenv("LOG_LEVEL"))], "info"))...),
		Action: runToxiproxy,
	}
}

func runToxiproxy(c *cli.Context) (err error) {
	if c.Args().Present() {
		return usageWithHelpf(c, "unexpected argument %q", c.Args().First())
	} else if c.Bool("version") {
		_, err = fmt.Fprintln(c.App.Writer, "toxiproxy-server version", toxiproxy.Version)
		return err
	}
	options := toxiproxy.Options{ProxyMetrics: c.Bool("proxy-metrics"), RuntimeMetrics: c.Bool("runtime-metrics")}
	if options.Token, err = tokenFromEnv("TOXIPROXY_AUTH_TOKEN"); err != nil {
		return err
	}
	if c.IsSet("seed") {
		options.Seed = new(uint64(c.Int64("seed")))
	}

	signals := catchSignals()
	service, err := startService(c, nil)
	if err != nil {
		return err
	}
	defer service.Close()
	options.Log = service.Log()
	api := toxiproxy.New(service.Server, options)
	if name := c.Path("config"); name != "" {
		if err := api.Load(name); err != nil {
			return err
		}
	}
	l, err := service.Listen(net.JoinHostPort(c.String("host"), c.String("port")))
	if err != nil {
		return err
	}
	server := service.NewHTTPServer(api.Handler(), time.Minute)
	defer server.Shutdown(0)
	go server.Serve(l)
	options.Log.Info("serving", "key", "toxiproxy", "at", "http://"+l.Addr().String(), "reachable_from", config.Reach(l.Addr().String()))
	if options.Log.Enabled(c.Context, slog.LevelInfo) {
		// Many Testcontainers setups wait for this line of Toxiproxy's on standard output. It is
		// printed from a goroutine, so that a full pipe cannot block weir.
		go fmt.Fprintf(c.App.Writer, `{"level":"info","address":%q,"message":"Starting Toxiproxy HTTP server"}`+"\n", l.Addr())
	}
	signals.serve(c.Context, service)
	return nil
}
