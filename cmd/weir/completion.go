package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// The scripts ask weir for the words that may come next, and fall back to file
// names. They pass no value that was typed, so completing never runs a command.
var completionScripts = map[string]string{
	"bash": `_weir() {
	local word=${COMP_WORDS[COMP_CWORD]} command=()
	((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
	[[ ${COMP_WORDS[COMP_CWORD-1]} == -* ]] && return
	COMPREPLY=($(compgen -W "$(weir "${command[@]}" --generate-bash-completion 2>/dev/null)" -- "$word"))
}
complete -o default -F _weir weir
`,
	"zsh": `#compdef weir
_weir() {
	local -a command
	((CURRENT > 2)) && command=($words[2])
	[[ $words[CURRENT-1] == -* ]] && { _files; return }
	compadd -- ${(f)"$(weir $command --generate-bash-completion 2>/dev/null)"}
}
if [[ $funcstack[1] == _weir ]]; then _weir; else compdef _weir weir; fi
`,
	"fish": `complete -c weir -f -a '(weir (commandline -opc)[2..][1] --generate-bash-completion 2>/dev/null)'
complete -c weir -n '__fish_seen_subcommand_from run exec check' -s c -l config -r -F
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
			_, err := fmt.Fprint(c.App.Writer, script)
			return err
		},
	}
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
