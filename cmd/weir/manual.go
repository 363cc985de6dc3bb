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

// manual is the template of the man page, in Markdown. The page that package cli generates
// would leave out the commands' descriptions, and repeat each setting for each command.
//
//go:embed manual.md
var manual string

// manualCommand is hidden from the help, because only packagers need it.
func manualCommand() *cli.Command {
	return &cli.Command{Name: "manual", Usage: "print the man page", Hidden: true, Action: printManual}
}

func printManual(c *cli.Context) error {
	page := template.Must(template.New("").Funcs(template.FuncMap{
		"directions": func() string { return directionsHelp },
		"settings":   (&cli.Command{Flags: keyFlags()}).VisibleFlags,
		"ownFlags":   ownFlags,
		"entry":      manualEntry,
		"paragraphs": func(text string) []string { return strings.Split(text, "\n\n") },
		"isExample":  func(paragraph string) bool { return strings.HasPrefix(paragraph, "Example") },
	}).Parse(manual))
	var text bytes.Buffer
	err := page.Execute(&text, c.App)
	if err == nil {
		_, err = c.App.Writer.Write(md2man.Render(text.Bytes()))
	}
	return err
}

// ownFlags returns a command's flags without the configuration keys, which the man page
// lists once, under SETTINGS.
func ownFlags(command *cli.Command) []cli.Flag {
	keys := config.Flags()
	return slices.DeleteFunc(command.VisibleFlags(), func(f cli.Flag) bool {
		return slices.ContainsFunc(keys, func(key config.Flag) bool { return key.Name == f.Names()[0] })
	})
}

// manualEntry formats a flag as an item of a Markdown definition list.
func manualEntry(f cli.Flag) string {
	spelling, help, _ := strings.Cut(f.String(), "\t")
	return "**" + spelling + "**\n: " + help
}
