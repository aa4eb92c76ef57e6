package ui

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
)

// Images prints the result of "nodebake images list".
func Images(out io.Writer, l *publish.Listing, _ bool) {
	var p page
	p.table([]string{"FAMILY", "NAME", "CREATED", "STATE", "REGIONS", "ID"}, rowsOf(l.Images, func(i publish.Image) []string {
		var regions []string
		for _, region := range i.Regions {
			regions = append(regions, region.Name)
		}
		where := cmp.Or(strings.Join(regions, ","), "global")
		return []string{i.Family, i.Name, i.Created.UTC().Format(time.DateOnly), string(i.State), where, i.ID}
	}))
	var uses [][]string
	for _, image := range l.Images {
		for _, user := range image.UsedBy {
			uses = append(uses, []string{image.Name, "is used by " + user})
		}
		for _, account := range image.SharedWith {
			uses = append(uses, []string{image.Name, "is shared with " + account})
		}
	}
	p.table(nil, uses)
	if len(l.Images) == 0 {
		p.linef("nodebake has published no such image here.")
	}
	fmt.Fprint(out, p.text.String())
}

// Promoted prints the result of "nodebake images promote".
func Promoted(out io.Writer, r *publish.Promotion, dryRun bool) {
	if dryRun {
		printPlan(out, r.Plan)
		return
	}
	var p page
	p.linef("%s is the latest image of %s", r.Name, r.Family)
	p.linef("  %s resolves to %s", r.Latest, r.ID)
	if r.Previous != "" && r.Previous != r.ID {
		p.linef("  to go back, promote %s", r.Previous)
	}
	fmt.Fprint(out, p.text.String())
}

// RetirePlan prints what "nodebake images retire" is about to do.
func RetirePlan(out io.Writer, r *publish.Retirement) {
	var p page
	p.table([]string{"FAMILY", "NAME", "CREATED", "STATE", "PLAN", "REASON"}, rowsOf(r.Images, func(d publish.Decision) []string {
		return []string{d.Family, d.Name, d.Created.UTC().Format(time.DateOnly), string(d.State), string(d.Action), d.Reason}
	}))
	p.gap()
	fmt.Fprint(out, p.text.String())
}

// Retired prints the result of "nodebake images retire".
func Retired(out io.Writer, r *publish.Retirement, dryRun bool) {
	count := func(action publish.Action, done bool) int {
		return len(slices.DeleteFunc(slices.Clone(r.Images), func(d publish.Decision) bool { return d.Action != action || d.Done != done }))
	}
	kept, undone := count(publish.Keep, false), count(publish.Deprecate, false)+count(publish.Delete, false)
	switch {
	case kept == len(r.Images):
		RetirePlan(out, r)
		fmt.Fprintln(out, "There is nothing to retire.")
	case dryRun:
		RetirePlan(out, r)
		fmt.Fprintf(out, "A real run would deprecate %d, delete %d and keep %d.\n",
			count(publish.Deprecate, false), count(publish.Delete, false), kept)
	default:
		fmt.Fprintf(out, "Deprecated %d, deleted %d and kept %d.\n", count(publish.Deprecate, true), count(publish.Delete, true), kept)
		if undone > 0 {
			fmt.Fprintf(out, "Not yet retired: %d.\n", undone)
		}
	}
}
