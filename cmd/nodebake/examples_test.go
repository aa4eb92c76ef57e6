package main

import (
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
