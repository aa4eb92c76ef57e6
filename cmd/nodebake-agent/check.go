package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/agent/drift"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// mostChanges is how many are printed without --all or --json.
const mostChanges = 100

// checkReport is what --json prints.
type checkReport struct {
	OK          bool          `json:"ok"`
	Image       string        `json:"image"`
	Entries     int           `json:"entries"`
	Message     string        `json:"message,omitempty"`
	Drift       []checkChange `json:"drift"`
	Provisioned []checkChange `json:"provisioned"`
}

type checkChange struct {
	Path   string `json:"path"`
	Change string `json:"change"`
	Detail string `json:"detail,omitempty"`
}

// patternsFlag can be repeated.
type patternsFlag struct{ *mtree.Patterns }

func (p patternsFlag) Set(pattern string) error { return p.Add(pattern) }

func (p patternsFlag) String() string {
	if p.Patterns == nil {
		return ""
	}
	return strings.Join(*p.Patterns, " ")
}

func checkCommand(ctx context.Context, args []string, stdout io.Writer) error {
	var o drift.Options
	flags := flag.NewFlagSet("check", flag.ContinueOnError)
	flags.BoolVar(&o.Quick, "quick", false, "read only the files whose change time shows that they were touched")
	flags.Var(patternsFlag{&o.Ignore}, "ignore", "leave out `PATH`, which may have wildcards; can be repeated")
	asJSON := flags.Bool("json", false, "print JSON")
	all := flags.Bool("all", false, "list every change, and those of provisioning too")
	root := flags.String("root", "", "check the node whose files are under `DIR`")
	if err := parseFlags(flags, args, stdout); err != nil {
		return err
	}
	h, err := openHost(*root)
	if err != nil {
		return err
	}
	r, err := drift.Check(ctx, h, o)
	if err != nil {
		return err
	}
	report := checkReport{OK: len(r.Drift) == 0, Image: r.Image, Entries: r.Entries, Drift: checkChanges(r.Drift), Provisioned: checkChanges(r.Provisioned)}
	if !r.HasBaseline {
		report.Message = "The agent has not finished provisioning this machine, so every difference from the image counts as drift."
	} else if agent.CleanupPending(h) {
		report.Message = "The clean-up has not finished. Until it has, what it removes counts as drift."
	}
	if *asJSON {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		_, err = io.WriteString(stdout, report.text(*all))
	}
	if err == nil && !report.OK {
		return exitCode(fault.Drift)
	}
	return err
}

func checkChanges(changes []mtree.Change) []checkChange {
	list := []checkChange{}
	for _, c := range changes {
		list = append(list, checkChange{c.Path(), c.Kind(), c.Detail()})
	}
	return list
}

func (r checkReport) text(all bool) string {
	var b strings.Builder
	list := func(prefix string, changes []checkChange) {
		for _, c := range changes {
			fmt.Fprintln(&b, strings.TrimSuffix(fmt.Sprintf("%s%-8s %s: %s", prefix, c.Change, mtree.Printable(c.Path), c.Detail), ": "))
		}
	}
	if all {
		list("provisioning: ", r.Provisioned)
		list("", r.Drift)
	} else if list("", r.Drift[:min(len(r.Drift), mostChanges)]); len(r.Drift) > mostChanges {
		fmt.Fprintf(&b, "and %d more, which --all lists\n", len(r.Drift)-mostChanges)
	}
	if r.Message != "" {
		fmt.Fprintln(&b, r.Message)
	}
	verdict := "No drift in"
	if !r.OK {
		verdict = fmt.Sprintf("Drift in %d of", len(r.Drift))
	}
	fmt.Fprintf(&b, "%s %d entries of the image %s; provisioning changed %d.\n", verdict, r.Entries, r.Image, len(r.Provisioned))
	return b.String()
}
