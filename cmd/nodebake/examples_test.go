package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/internal/texttest"
)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, cmd := range allCommands(rootCommand()) {
		own := 0
		for _, words := range texttest.Commands(cmd.Example, "nodebake") {
			found, err := parse(words)
			switch {
			case err != nil:
				t.Errorf("%s: %q: %v", cmd.CommandPath(), words, err)
			case found.HasSubCommands() && len(found.Flags().Args()) > 0:
				t.Errorf("%s: %q names no command", cmd.CommandPath(), words)
			case strings.HasPrefix(found.CommandPath()+" ", cmd.CommandPath()+" "):
				own++
			}
		}
		if own == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}

func TestTheCommandsOfTheMonthlyRoutineParse(t *testing.T) {
	for _, name := range []string{"guides/updates.md", "examples/github/images.yml"} {
		text, err := os.ReadFile("../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		lines := regexp.MustCompile(`(?m)^ *(\$ |(- )?run: )?nodebake [a-z-]+ .*[^.]$`).FindAllString(string(text), -1)
		commands := texttest.Commands(strings.Join(lines, "\n"), "nodebake")
		for _, words := range commands {
			if found, err := parse(words); err != nil || found.HasSubCommands() {
				t.Errorf("%s: %q: %v", name, words, err)
			}
		}
		if len(commands) < 15 {
			t.Errorf("%s has only %d commands", name, len(commands))
		}
	}
}

func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, allCommands(sub)...)
	}
	return all
}

// parse uses a new command tree each time, since flags keep their values.
func parse(words []string) (*cobra.Command, error) {
	cmd, rest, err := rootCommand().Find(words)
	if err != nil {
		return nil, err
	}
	cmd.FParseErrWhitelist.UnknownFlags = false
	if err := cmd.ParseFlags(rest); err != nil {
		return nil, err
	}
	return cmd, cmd.ValidateArgs(cmd.Flags().Args())
}
