package main

import (
	"flag"
	"fmt"
	"io"
	"strings"
)

const overview = `nodebake-agent turns a booted nodebake image into a Kubernetes node. The image
runs it on every boot.`

var overviewExamples = []string{"nodebake-agent status --wait", "nodebake-agent logs"}

func writeOverview(w io.Writer) {
	fmt.Fprintf(w, "Usage: nodebake-agent COMMAND [FLAGS]\n\n%s\n\nCommands:\n", overview)
	for _, c := range commands {
		fmt.Fprintf(w, "  %-18s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\n\"nodebake-agent COMMAND --help\" describes a command and its flags.\n")
	writeExamples(w, overviewExamples)
}

func writeHelp(w io.Writer, c command) {
	fmt.Fprintf(w, "Usage: %s\n\n%s\n", c.synopsis(), c.description)
	for i, f := range c.flagHelp() {
		if i == 0 {
			fmt.Fprint(w, "\nFlags:\n")
		}
		fmt.Fprintf(w, "  %-20s %s\n", f.spelling, f.text)
	}
	writeExamples(w, c.examples)
}

func writeExamples(w io.Writer, examples []string) {
	fmt.Fprintf(w, "\nExamples:\n  %s\n", strings.Join(examples, "\n  "))
}

func (c command) synopsis() string {
	if len(c.flagHelp()) == 0 {
		return "nodebake-agent " + c.name
	}
	return "nodebake-agent " + c.name + " [FLAGS]"
}

// flagHelp describes one flag. Its spelling is such as "--root DIR".
type flagHelp struct{ spelling, text string }

func (c command) flagHelp() []flagHelp {
	var all []flagHelp
	flags, _ := c.flags()
	flags.VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		all = append(all, flagHelp{strings.TrimSpace("--" + f.Name + " " + value), text})
	})
	return all
}
