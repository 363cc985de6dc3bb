package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
)

// The scripts ask weir for the words that may come next. After a flag that takes a
// value they offer file names, or the presets. They pass no value that was typed, so
// completing never runs a command.
var completionScripts = map[string]string{
	"bash": `_weir() {
	local words command=()
	((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
	case ${COMP_WORDS[COMP_CWORD-1]} in
	--profile) words="PROFILES" ;;
	-*) [[ " SWITCHES " == *" ${COMP_WORDS[COMP_CWORD-1]} "* ]] || return ;;
	esac
	words=${words:-$(weir "${command[@]}" --generate-bash-completion 2>/dev/null)}
	COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _weir weir
`,
	"zsh": `#compdef weir
_weir() {
	local -a command
	((CURRENT > 2)) && command=($words[2])
	case $words[CURRENT-1] in
	--profile) compadd PROFILES; return ;;
	-*) [[ " SWITCHES " == *" $words[CURRENT-1] "* ]] || { _files; return } ;;
	esac
	compadd -- ${(f)"$(weir $command --generate-bash-completion 2>/dev/null)"}
}
if [[ $funcstack[1] == _weir ]]; then _weir; else compdef _weir weir; fi
`,
	"fish": `function __weir_words
	set -l words (commandline -opc)
	if test "$words[-1]" = --profile
		string split ' ' 'PROFILES'
	else if string match -q -- '-*' $words[-1]; and not contains -- $words[-1] SWITCHES
		__fish_complete_path (commandline -ct)
	else
		weir $words[2] --generate-bash-completion 2>/dev/null
	end
end
complete -c weir -f -a '(__weir_words)'
`,
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a completion script for bash, zsh or fish",
		UsageText: "weir completion SHELL",
		Description: `Examples:
   source <(weir completion bash)
   source <(weir completion zsh)
   weir completion fish | source`,
		BashComplete: func(c *cli.Context) { fmt.Fprintln(c.App.Writer, "bash\nzsh\nfish") },
		Action: func(c *cli.Context) error {
			script, ok := completionScripts[strings.ToLower(c.Args().First())]
			if !ok || c.NArg() > 1 {
				return usagef("name a shell: weir completion bash, zsh or fish")
			}
			var profiles []string
			for _, p := range config.Profiles() {
				profiles = append(profiles, p.Name)
			}
			_, err := strings.NewReplacer("PROFILES", strings.Join(profiles, " "), "SWITCHES", strings.Join(switches(c.App), " ")).WriteString(c.App.Writer, script)
			return err
		},
	}
}

// switches returns the flags that take no value.
func switches(app *cli.App) (names []string) {
	for _, command := range app.Commands {
		for _, f := range command.Flags {
			if b, ok := f.(*cli.BoolFlag); ok {
				names = append(names, "--"+b.Name)
			}
		}
	}
	return names
}

// completeWords lists a command's subcommands and flags. The default would leave
// out the flags for one direction, which the help only describes.
func completeWords(c *cli.Context) {
	for _, command := range c.Command.VisibleCommands() {
		fmt.Fprintln(c.App.Writer, command.Name)
	}
	for _, f := range c.Command.Flags {
		fmt.Fprintln(c.App.Writer, "--"+f.Names()[0])
	}
}
