package ui

import (
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/builder/publish"
)

// Published prints the result of "nodebake publish".
func Published(out io.Writer, r *publish.Result, dryRun bool) {
	switch {
	case r.Existed:
		fmt.Fprintf(out, "%s was published already, as %s\n", r.Name, r.ID)
	case !dryRun:
		fmt.Fprintf(out, "Published %s, uploading %s, as %s\n", r.Name, Bytes(r.Uploaded), r.ID)
	}
	if dryRun {
		if r.Existed { // otherwise the plan names the certificate
			printEnrolled(out, r)
		}
		printPlan(out, r.Plan)
		return
	}
	for _, region := range r.Regions {
		if region.ID == r.ID {
			fmt.Fprintf(out, "  in %s\n", region.Name)
		} else {
			fmt.Fprintf(out, "  in %s, as %s\n", region.Name, region.ID)
		}
	}
	fmt.Fprintf(out, "The root size is %d GiB\n", r.RootSizeGiB)
	fmt.Fprintf(out, "The disk's SHA-256 is %s\n", r.Digest)
	printEnrolled(out, r)
	if r.Candidate {
		fmt.Fprintf(out, "It is a candidate until \"nodebake images promote %s\" makes it the latest\n", r.Cloud)
	}
}

// Launched prints the result of "nodebake launch".
func Launched(out io.Writer, m *publish.Machine, dryRun bool) {
	switch {
	case m.Existed:
		fmt.Fprintf(out, "%s was launched already in %s, as %s\n", m.Name, m.Zone, m.ID)
	case !dryRun:
		fmt.Fprintf(out, "Launched %s in %s, as %s\n", m.Name, m.Zone, m.ID)
	}
	if dryRun {
		printPlan(out, m.Plan)
		return
	}
	for _, row := range []struct{ label, value string }{
		{"internal address", m.InternalAddress}, {"public address", m.PublicAddress}, {"data disk", m.DataDisk}, {"its device", m.DataDevice},
	} {
		if row.value != "" {
			fmt.Fprintf(out, "  %-18s%s\n", row.label, row.value)
		}
	}
}

// Terminated prints the result of "nodebake terminate".
func Terminated(out io.Writer, t *publish.Termination, dryRun bool) {
	var p page
	for _, resource := range t.Removed {
		p.linef("Removed %s", resource)
	}
	if len(t.Removed)+len(t.Plan) == 0 {
		p.linef("There is no machine %s", t.Name)
	}
	for _, resource := range t.Kept {
		p.linef("Kept %s", resource)
	}
	fmt.Fprint(out, p.text.String())
	if dryRun {
		printPlan(out, t.Plan)
	}
}

func printEnrolled(out io.Writer, r *publish.Result) {
	if r.Enrolled != nil {
		fmt.Fprintf(out, "Enrolled for Secure Boot: %s\n", r.Enrolled)
	}
}

func printPlan(out io.Writer, plan []string) {
	if len(plan) == 0 {
		fmt.Fprintln(out, "A real run would change nothing.")
		return
	}
	fmt.Fprintf(out, "A real run would:\n  %s\n", strings.Join(plan, "\n  "))
}
