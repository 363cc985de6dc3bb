package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/cmd/weir/internal/toxiproxy"
	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
)

// asToxiproxy returns the arguments of the toxiproxy command, if the binary goes by
// a name that Toxiproxy's server has in its packages, releases or image.
func asToxiproxy(args []string) []string {
	if name := strings.TrimSuffix(filepath.Base(args[0]), ".exe"); name == "toxiproxy" || strings.HasPrefix(name, "toxiproxy-server") {
		return slices.Insert(args, 1, "toxiproxy")
	}
	return args
}

func toxiproxyCommand() *cli.Command {
	// Toxiproxy has more levels, and goes on if it does not know one.
	levels := map[string]string{"trace": "debug", "debug": "debug", "warn": "warn", "error": "error", "fatal": "error", "panic": "error", "disabled": "error"}
	return &cli.Command{
		Name:      "toxiproxy",
		Usage:     "stand in for toxiproxy-server, for its clients in any language",
		UsageText: "weir toxiproxy [-host HOST] [-port PORT] [-config FILE] [flags]",
		Description: `It does the same when it is invoked as toxiproxy-server. LOG_LEVEL sets the log
level. Whoever reaches the API can open ports, unless TOXIPROXY_AUTH_TOKEN is set.

Examples:
   weir toxiproxy
   weir toxiproxy -host 0.0.0.0 -config toxiproxy.json --admin 9347`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "host", Value: "localhost", Usage: "the `HOST` for the API to listen on"},
			&cli.StringFlag{Name: "port", Value: "8474", Usage: "its `PORT`"},
			&cli.PathFlag{Name: "config", Usage: "create the proxies and toxics of this JSON `FILE`", TakesFile: true},
			&cli.Int64Flag{Name: "seed", Usage: "the `NUMBER` that decides every random choice", DefaultText: "random"},
			&cli.BoolFlag{Name: "proxy-metrics", Usage: "serve the proxies' bytes at /metrics"},
			&cli.BoolFlag{Name: "runtime-metrics", Usage: "serve Go's and the process's figures there"},
			&cli.BoolFlag{Name: "version", Usage: "print the version of the API"},
			adminFlag(),
		}, processFlags(cmp.Or(levels[strings.ToLower(os.Getenv("LOG_LEVEL"))], "info"))...),
		Action: runToxiproxy,
	}
}

func runToxiproxy(c *cli.Context) (err error) {
	if c.Args().Present() {
		return usagef("unexpected argument %q; see %s --help", c.Args().First(), c.Command.HelpName)
	} else if c.Bool("version") {
		_, err = fmt.Fprintln(c.App.Writer, "toxiproxy-server version", toxiproxy.Version)
		return err
	}
	options := toxiproxy.Options{ProxyMetrics: c.Bool("proxy-metrics"), RuntimeMetrics: c.Bool("runtime-metrics")}
	if options.Token, err = tokenFrom("TOXIPROXY_AUTH_TOKEN"); err != nil {
		return err
	}
	if c.IsSet("seed") {
		options.Seed = new(uint64(c.Int64("seed")))
	}

	signals := catchSignals()
	service, err := startService(c, config.Config{Drain: config.NoDrain}, nil)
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
	server := web.NewServer(api.Handler(), service.Limiter(), time.Minute, options.Log)
	defer server.Shutdown(0)
	go server.Serve(l)
	options.Log.Info("serving", "key", "toxiproxy", "at", "http://"+l.Addr().String(), "reachable_from", config.Reach(l.Addr().String()))
	if options.Log.Enabled(c.Context, slog.LevelInfo) {
		go announce(c.App.Writer, l.Addr()) // a full pipe must not hold weir up
	}
	signals.serve(c.Context, service)
	return nil
}

// announce prints the line that Toxiproxy logs on standard output when its API starts.
// Many Testcontainers setups wait for its message.
func announce(out io.Writer, address net.Addr) {
	_, _ = fmt.Fprintf(out, `{"level":"info","address":%q,"message":"Starting Toxiproxy HTTP server"}`+"\n", address)
}
