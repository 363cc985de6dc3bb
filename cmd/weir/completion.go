package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/weir/weir/config"
)

// completionScripts holds the script for each shell. A script runs weir with
// --generate-bash-completion to list the possible next words. After a flag that takes a
// value, it offers file names, or profile names for --profile. It passes on only the name of
// the subcommand, so completion never runs the command line that is being typed.
//
// PROFILES and SWITCHES are placeholders, which printCompletionScript fills in.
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
		Action:       printCompletionScript,
	}
}

func printCompletionScript(c *cli.Context) error {
	script, ok := completionScripts[strings.ToLower(c.Args().First())]
	if !ok || c.NArg() > 1 {
		return usagef("name one shell: weir completion bash, zsh or fish")
	}
	var profiles []string
	for _, p := range config.Profiles() {
		profiles = append(profiles, p.Name)
	}
	placeholders := strings.NewReplacer("PROFILES", strings.Join(profiles, " "), "SWITCHES", strings.Join(switches(c.App), " "))
	_, err := placeholders.WriteString(c.App.Writer, script)
	return err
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

// completeWords lists a command's subcommands and flags. Package cli's default would
// leave out the --up- and --down- flags, because they are hidden from the help.
func completeWords(c *cli.Context) {
	for _, command := range c.Command.VisibleCommands() {
		fmt.Fprintln(c.App.Writer, command.Name)
	}
	for _, name := range flagNames(c.Command) {
		fmt.Fprintln(c.App.Writer, "--"+name)
	}
}
