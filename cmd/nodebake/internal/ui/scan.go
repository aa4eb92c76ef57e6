package ui

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/builder"
)

// Scan renders a report as tables. With all it lists each of the kernel's findings.
func Scan(r *builder.ScanReport, all bool) string {
	var active, ignored []builder.Finding
	for _, f := range r.Findings {
		if f.Ignored != nil {
			ignored = append(ignored, f)
		} else {
			active = append(active, f)
		}
	}
	var p page
	rows, grouped := findingRows(active, all)
	p.table(mapText(findingHeader, strings.ToUpper), rows)
	p.table([]string{"IGNORED", "FINDINGS", "UNTIL", "REASON"}, ignoredRows(ignored))
	p.gap()
	scanned := []string{counted(r.Packages, "package")}
	if r.Programs > 0 {
		scanned = append(scanned, counted(r.Programs, "Go program"))
	}
	p.linef("Scanned %s: %d with a fix, %d without, %d ignored.",
		strings.Join(scanned, " and "), r.Fixable(), len(active)-r.Fixable(), len(ignored))
	if grouped {
		p.linef("--all lists the kernel's advisories.")
	}
	p.advisoryNotes(r.Data, r.NotScanned)
	return p.text.String()
}

var findingHeader = []string{"Advisory", severityColumn, "Package", "Version", "Fixed in", "Found in"}

// findingRows gives the kernel a row for its findings with a fix and one for those without, unless they are few or all is set.
func findingRows(findings []builder.Finding, all bool) (rows [][]string, grouped bool) {
	const few = 5
	for len(findings) > 0 {
		first := findings[0]
		end := slices.IndexFunc(findings, func(f builder.Finding) bool { return !f.Kernel || (f.Fixed == "") != (first.Fixed == "") })
		if end < 0 {
			end = len(findings)
		}
		if all || end <= few {
			end = max(end, 1)
			rows = append(rows, rowsOf(findings[:end], findingRow)...)
		} else {
			rows, grouped = append(rows, kernelRow(findings[:end])), true
		}
		findings = findings[end:]
	}
	return rows, grouped
}

func findingRow(f builder.Finding) []string {
	name := f.ID
	isCVE := func(id string) bool { return strings.HasPrefix(id, "CVE-") }
	if i := slices.IndexFunc(f.Aliases, isCVE); i >= 0 && !strings.Contains(f.ID, "CVE-") {
		more := ""
		if slices.ContainsFunc(f.Aliases[i+1:], isCVE) {
			more = ", …"
		}
		name += " (" + f.Aliases[i] + more + ")"
	}
	return []string{name, f.Severity, f.Package, f.Version, fixedCell(f.Fixed), placesCell(f.In)}
}

// kernelRow takes findings in a report's order, and names the version that fixes them all.
func kernelRow(findings []builder.Finding) []string {
	var versions, severities []string
	counts := map[string]int{}
	latest := findings[0]
	for _, f := range findings {
		if !slices.Contains(versions, f.Version) {
			versions = append(versions, f.Version)
		}
		if counts[f.Severity] == 0 && f.Severity != "" {
			severities = append(severities, f.Severity)
		}
		counts[f.Severity]++
		if f.FixedAfter(latest) {
			latest = f
		}
	}
	worst := mapText(severities[:min(len(severities), 2)], func(s string) string { return fmt.Sprint(counts[s], " ", s) })
	return []string{
		fmt.Sprint(len(findings), " advisories"), strings.Join(worst, ", "),
		latest.Package, strings.Join(versions, ", "), fixedCell(latest.Fixed), "the kernel",
	}
}

func fixedCell(version string) string {
	if version == "" {
		return "no fix yet"
	}
	return version
}

func placesCell(places []string) string {
	const most = 2
	names := slices.Compact(slices.Sorted(slices.Values(mapText(places, path.Base))))
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// ignoredRows has a row for each entry of the ignore file that is in use.
func ignoredRows(findings []builder.Finding) [][]string {
	var entries []builder.Ignore
	counts := map[builder.Ignore]int{}
	for _, f := range findings {
		if counts[*f.Ignored] == 0 {
			entries = append(entries, *f.Ignored)
		}
		counts[*f.Ignored]++
	}
	return rowsOf(entries, func(e builder.Ignore) []string {
		return []string{strings.TrimSpace(e.ID + " " + e.Package), fmt.Sprint(counts[e]), e.Expires, strings.Join(strings.Fields(e.Reason), " ")}
	})
}

func (p *page) advisoryNotes(data []builder.AdvisoryData, notScanned []string) {
	for _, d := range data {
		p.linef("Data: %s, %s.", d.Name, dataFacts(d))
	}
	if len(notScanned) > 0 {
		p.linef("Not scanned: %s.", strings.Join(notScanned, "; "))
	}
}

// Advisories describes the sources of advisories, each in a line.
func Advisories(data []builder.AdvisoryData) string {
	var p page
	p.advisoryNotes(data, nil)
	return p.text.String()
}

func dataFacts(d builder.AdvisoryData) string {
	age := "of unknown age"
	if !d.Modified.IsZero() {
		age = fmt.Sprintf("last changed %s (%s ago)", d.Modified.Format(time.DateOnly), ageText(time.Since(d.Modified)))
	}
	return fmt.Sprintf("%s, %s, SHA-256 %s", counted(d.Records, "record"), age, d.SHA256)
}

func ageText(age time.Duration) string {
	hours := max(int(age.Hours()), 0)
	if hours < 48 {
		return counted(hours, "hour")
	}
	return counted(hours/24, "day")
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// advisoryTables has the tables of "nodebake diff --advisories", and says whether any of them groups the kernel's.
func advisoryTables(c *builder.AdvisoryChanges, all bool) (tables []diffTable, grouped bool) {
	if c == nil {
		return nil, false
	}
	for _, part := range []struct {
		title    string
		findings []builder.Finding
	}{{"advisories fixed", c.Fixed}, {"new advisories", c.New}, {"advisories still open", c.Open}} {
		rows, isGrouped := findingRows(part.findings, all)
		grouped = grouped || isGrouped
		if rows != nil {
			tables = append(tables, diffTable{part.title, findingHeader, rows})
		}
	}
	return tables, grouped
}

func advisorySummary(c *builder.AdvisoryChanges) string {
	fixable := 0
	for _, f := range slices.Concat(c.New, c.Open) {
		if f.Fixed != "" {
			fixable++
		}
	}
	text := fmt.Sprintf("Advisories: %d fixed, %d new, %d still open.", len(c.Fixed), len(c.New), len(c.Open))
	if fixable > 0 {
		text += fmt.Sprintf(" A later version would fix %d more.", fixable)
	}
	return text
}
