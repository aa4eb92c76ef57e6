package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/cleanup"
	"github.com/nodebake/nodebake/internal/agent/drift"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

var checkCommand = command{
	name:    "check",
	summary: "Show how this node's files have drifted from its image",
	description: `Compare the node with its image's list of files: type, content, link target,
owner, mode and xattrs. What provisioning changed is not drift. The command
needs root, and changes nothing.

It trusts the node's own manifest, baseline and agent, so it finds mistakes and
not an intruder who is root. --quick finds changes that were made through the
file system, but not a failing disk.

` + drift.IgnorePath + ` may list paths to leave out, one on each line.

--json prints ok, image, entries, message, and the lists drift and provisioned
(path, change, detail).

The exit code is 0 without drift and 179 with it. It is 162 on a machine that
was made from a bundle or from an image without a list of files.`,
	examples: []string{"nodebake-agent check", "nodebake-agent check --quick --ignore '/etc/cni/*' --json"},
	setup: func(flags *flag.FlagSet) runFunc {
		var opts drift.Options
		flags.BoolVar(&opts.Quick, "quick", false, "read a file only if its change time shows that it was touched")
		flags.Var(patternsFlag{&opts.Ignore}, "ignore", "leave out the file or directory `PATH`, which may have *, ? and [...] (repeatable)")
		asJSON := flags.Bool("json", false, "print the report as JSON")
		all := flags.Bool("all", false, fmt.Sprintf("list provisioning's changes too, and more than %d lines", maxChanges))
		root := flags.String("root", "", "check the node's disk that is mounted on `DIR`")

		return func(ctx context.Context, in invocation) error {
			h, err := openHost(*root)
			if err != nil {
				return err
			}
			result, err := drift.Check(ctx, h, opts)
			if err != nil {
				return err
			}
			report := newCheckReport(result, cleanup.Pending(h))
			if *asJSON {
				err = writeJSON(in.stdout, report)
			} else {
				_, err = io.WriteString(in.stdout, report.text(*all))
			}
			if err != nil || report.OK {
				return err
			}
			return exitCode(fault.Drift)
		}
	},
}

// maxChanges is how many changes are printed without --all or --json.
const maxChanges = 100

// patternsFlag may be given more than once.
type patternsFlag struct{ *mtree.Patterns }

func (p patternsFlag) Set(pattern string) error { return p.Add(pattern) }

func (p patternsFlag) String() string {
	if p.Patterns == nil {
		return ""
	}
	return strings.Join(*p.Patterns, " ")
}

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

func newCheckReport(r *drift.Report, cleanupPending bool) checkReport {
	report := checkReport{
		OK: len(r.Drift) == 0, Image: r.Image, Entries: r.Entries,
		Drift: checkChanges(r.Drift), Provisioned: checkChanges(r.Provisioned),
	}
	if !r.HasBaseline {
		report.Message = "The agent has not finished provisioning this machine, so every difference from the image counts as drift."
	} else if cleanupPending {
		report.Message = "The clean-up has not finished. Until it has, what it removes counts as drift."
	}
	return report
}

func checkChanges(changes []mtree.Change) []checkChange {
	list := []checkChange{}
	for _, c := range changes {
		list = append(list, checkChange{c.Path(), c.Kind(), c.Detail()})
	}
	return list
}

func (c checkChange) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%-8s %s: %s", c.Change, mtree.Printable(c.Path), c.Detail), ": ")
}

func (r checkReport) text(all bool) string {
	var b strings.Builder
	shown := r.Drift[:min(len(r.Drift), maxChanges)]
	if all {
		shown = r.Drift
		for _, c := range r.Provisioned {
			fmt.Fprintln(&b, "provisioning:", c)
		}
	}
	for _, c := range shown {
		fmt.Fprintln(&b, c)
	}
	if hidden := len(r.Drift) - len(shown); hidden > 0 {
		fmt.Fprintf(&b, "and %d more, which --all lists\n", hidden)
	}
	if r.Message != "" {
		fmt.Fprintln(&b, r.Message)
	}
	summary := "No drift in"
	if !r.OK {
		summary = fmt.Sprintf("Drift in %d of", len(r.Drift))
	}
	fmt.Fprintf(&b, "%s %d entries of the image %s; provisioning changed %d.\n", summary, r.Entries, r.Image, len(r.Provisioned))
	return b.String()
}
