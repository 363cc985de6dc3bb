package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/weir/weir/cmd/weir/internal/console"
)

func statusCommand() *cli.Command {
	return withAdminClient(showStatus, &cli.Command{
		Name:      "status",
		Usage:     "show the rates, queues, drops and clients of a running weir",
		UsageText: "weir status [--watch] [--json]",
		Description: `Rates and queue waits are measured over the last second. The command fails if no
weir answers, so it can serve as a health check.

Example:
   weir status --watch`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "refresh every second"},
			&cli.BoolFlag{Name: "json", Usage: "print each status as one line of JSON"},
		},
	})
}

func showStatus(c *cli.Context, client console.Client, _ []string) error {
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt)
	defer stop()
	redraw := c.Bool("watch") && !c.Bool("json") && isTerminal(os.Stdout)
	tick := time.Tick(time.Second)
	for first := true; ; first = false {
		status, err := client.Status(ctx)
		switch {
		case ctx.Err() != nil && !first:
			return nil
		case err != nil && (first || !redraw):
			return err
		case err != nil: // Keep watching, because weir may be restarting.
			err = drawScreen(err.Error() + "\n")
		case c.Bool("json"):
			err = json.NewEncoder(os.Stdout).Encode(status)
		case redraw:
			err = drawScreen(console.FormatStatus(status))
		default:
			_, err = fmt.Print(console.FormatStatus(status))
		}
		if err != nil || !c.Bool("watch") {
			return err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// drawScreen replaces what the terminal shows with as much of text as fits.
func drawScreen(text string) error {
	const home, clearLine, clearRest = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.Split(text, "\n")
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 1 && len(lines) > height {
		lines = append(lines[:height-1], "…")
	}
	_, err := fmt.Print(home + strings.Join(lines, clearLine+"\n") + clearRest)
	return err
}
