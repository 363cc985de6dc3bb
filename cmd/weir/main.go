// Command weir is a TCP and UDP proxy that limits bandwidth and imitates bad links.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"
	_ "time/tzdata" // for rules with hours, on systems without zone files

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/logqueue"
	"github.com/weir/weir/proxy"
)

// Exit statuses.
const (
	failed = 1 // while running
	misuse = 2 // wrong usage or configuration
)

// A usageError is the user's to mend.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	// By default Go exits with 2 after a panic or a fatal error, which a supervisor would
	// take for a bad configuration and not restart. This makes it end with SIGABRT.
	debug.SetTraceback("crash")
	proxy.SilenceRedisLog()
	err := newApp().Run(asToxiproxy(os.Args))
	if err == nil {
		return
	}
	if code, ok := errors.AsType[status](err); ok {
		os.Exit(int(code))
	}
	if problems, ok := errors.AsType[config.Errors](err); ok {
		exit(misuse, problems.Error()) // as a compiler prints them, for editors to follow
	}
	// The only exit codes that package cli makes are for unknown help topics.
	if errors.As(err, new(usageError)) || errors.As(err, new(cli.ExitCoder)) {
		exit(misuse, "weir: "+err.Error())
	}
	exit(failed, "weir: "+err.Error())
}

// exit prints a last message and ends the process, even if nobody reads standard error.
func exit(code int, message string) {
	time.AfterFunc(logqueue.StallTimeout, func() { os.Exit(code) })
	fmt.Fprintln(os.Stderr, message)
	os.Exit(code)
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
   weir status`,
		Version: version(),
		Commands: []*cli.Command{
			runCommand(), execCommand(), checkCommand(), statusCommand(), setCommand(), unsetCommand(), reloadCommand(),
			toxiproxyCommand(), demoCommand(), profilesCommand(), completionCommand(), manualCommand(),
		},
		DisableSliceFlagSeparator: true, // a rule may have commas
		EnableBashCompletion:      true,
		BashComplete:              completeWords,
		OnUsageError:              badFlag,
		ExitErrHandler:            func(*cli.Context, error) {}, // main exits
		Action: func(c *cli.Context) error {
			if !c.Args().Present() {
				return cli.ShowAppHelp(c)
			}
			var names []string
			for _, command := range c.App.Commands {
				names = append(names, command.Name)
			}
			return usagef("unknown command %q%s", c.Args().First(), hint(c, "", config.Closest(c.Args().First(), names)))
		},
	}
	for _, command := range app.Commands {
		command.Before, command.OnUsageError, command.HideHelpCommand = refuseRepeatedFlags, badCommandFlag, true
		if command.BashComplete == nil {
			command.BashComplete = completeWords
		}
	}
	return app
}

// version returns the module's, which Go stamps from the tag or the commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
