package main

import (
	"bytes"
	_ "embed"
	"slices"
	"strings"
	"text/template"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
)

// manual is the man page, in Markdown. Package cli's own leaves out the commands'
// descriptions, and lists each setting once for each command.
//
//go:embed manual.md
var manual string

// manualCommand is for packagers.
func manualCommand() *cli.Command {
	return &cli.Command{Name: "manual", Usage: "print the man page", Hidden: true, Action: printManual}
}

func printManual(c *cli.Context) error {
	page := template.Must(template.New("").Funcs(template.FuncMap{
		"ownFlags":   ownFlags,
		"entry":      manualEntry,
		"paragraphs": func(text string) []string { return strings.Split(text, "\n\n") },
		"isExample":  func(paragraph string) bool { return strings.HasPrefix(paragraph, "Example") },
	}).Parse(manual))
	var text bytes.Buffer
	err := page.Execute(&text, struct {
		App        *cli.App
		Settings   []cli.Flag
		Directions string
	}{c.App, (&cli.Command{Flags: keyFlags()}).VisibleFlags(), directionsHelp})
	if err == nil {
		_, err = c.App.Writer.Write(md2man.Render(text.Bytes()))
	}
	return err
}

// ownFlags returns those of a command that are no key of the configuration.
func ownFlags(command *cli.Command) []cli.Flag {
	keys := config.Flags()
	return slices.DeleteFunc(command.VisibleFlags(), func(f cli.Flag) bool {
		return slices.ContainsFunc(keys, func(key config.Flag) bool { return key.Name == f.Names()[0] })
	})
}

func manualEntry(f cli.Flag) string {
	spelling, help, _ := strings.Cut(f.String(), "\t")
	return "**" + spelling + "**\n: " + help
}
