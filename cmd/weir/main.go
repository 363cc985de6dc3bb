// Command weir is a TCP and UDP proxy that limits bandwidth and imitates bad links.
//
// This package only parses the command line and handles signals. Each command has a file
// of its own name, except that set, unset and reload are in reconfigure.go. The commands
// share these files:
//
//   - flags.go turns configuration keys into flags, and flags into a configuration.
//   - usage.go reports mistakes on the command line.
//   - service.go starts and stops the proxies of run, exec and toxiproxy.
//   - admin_client.go connects status, set, unset and reload to a running weir.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"
	_ "time/tzdata" // Rules with hours need time zones, even on a system without zone files.

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/logqueue"
	"github.com/weir/weir/proxy"
)

// These are weir's own exit statuses.
const (
	exitFailure = 1 // Something failed at run time.
	exitUsage   = 2 // The command line or the configuration is wrong.
)

func main() {
	// By default Go exits with 2 after a panic or a fatal error. A supervisor would take
	// that for exitUsage and not restart weir, so end with SIGABRT instead.
	debug.SetTraceback("crash")
	proxy.SilenceRedisLog()
	err := newApp().Run(applyToxiproxyAlias(os.Args))
	if err == nil {
		return
	}
	if status, ok := errors.AsType[exitStatusError](err); ok {
		os.Exit(int(status))
	}
	if problems, ok := errors.AsType[config.Errors](err); ok {
		exit(exitUsage, problems.Error()) // Without a prefix, editors recognize FILE:LINE.
	}
	// Package cli returns an ExitCoder only for an unknown help topic.
	if errors.As(err, new(usageError)) || errors.As(err, new(cli.ExitCoder)) {
		exit(exitUsage, "weir: "+err.Error())
	}
	exit(exitFailure, "weir: "+err.Error())
}

// exit prints a message and ends the process, even if the write to standard error blocks.
func exit(status int, message string) {
	time.AfterFunc(logqueue.StallTimeout, func() { os.Exit(status) })
	fmt.Fprintln(os.Stderr, message)
	os.Exit(status)
}

func newApp() *cli.App {
	app := &cli.App{
		Name:      "weir",
		Usage:     "a TCP and UDP proxy that limits bandwidth and imitates bad links",
		UsageText: "weir COMMAND [flags]",
		Description: `Examples:
   weir demo
   weir run --listen 8080 --upstream app.internal:80 --rate 10mbit
   weir exec --profile 3g -- curl https://example.com
   weir check --config weir.toml
   weir run --config weir.toml --admin 9347
   weir status

Run "weir COMMAND --help" for the flags of a command.`,
		Version: version(),
		Commands: []*cli.Command{
			runCommand(), execCommand(), checkCommand(), statusCommand(), setCommand(), unsetCommand(), reloadCommand(),
			toxiproxyCommand(), demoCommand(), profilesCommand(), completionCommand(), manualCommand(),
		},
		DisableSliceFlagSeparator: true, // A --rule may contain commas.
		EnableBashCompletion:      true,
		BashComplete:              completeWords,
		OnUsageError:              explainFlagError,
		ExitErrHandler:            func(*cli.Context, error) {}, // Function main picks the exit status.
		Action: func(c *cli.Context) error {
			if !c.Args().Present() {
				return cli.ShowAppHelp(c)
			}
			return unknownCommand(c, c.Args().First())
		},
	}
	for _, command := range app.Commands {
		command.Before = rejectRepeatedFlags
		command.OnUsageError = explainCommandFlagError
		command.HideHelpCommand = true
		if command.BashComplete == nil {
			command.BashComplete = completeWords
		}
	}
	return app
}

// version returns the module's version, which Go derives from the tag or the commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
