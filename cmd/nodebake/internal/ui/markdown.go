package ui

import (
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/builder"
)

// DiffMarkdown writes release notes, with GitHub's tables.
func DiffMarkdown(d *builder.Differences, detail DiffDetail) string {
	var out strings.Builder
	if d.From.Path == d.To.Path {
		fmt.Fprintf(&out, "## Changes in %s\n", markdownCode(d.To.Path))
	} else {
		fmt.Fprintf(&out, "## Changes from %s to %s\n", markdownCode(d.From.Path), markdownCode(d.To.Path))
	}
	fmt.Fprintf(&out, "\n%s\n", strings.Join(diffSummary(d), " "))
	if d.Advisories != nil {
		fmt.Fprintf(&out, "\n%s\n", advisorySummary(d.Advisories))
	}
	advisories, _ := advisoryTables(d.Advisories, detail.Kernel)
	line := func(cells []string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	for _, t := range append(advisories, diffTables(d, detail.Files)...) {
		fmt.Fprintf(&out, "\n### %s%s\n\n", strings.ToUpper(t.title[:1]), t.title[1:])
		line(t.header)
		line(mapText(t.header, func(string) string { return "---" }))
		for _, row := range t.rows {
			cells := mapText(row, markdownCode)
			for i, column := range t.header {
				if column == changeColumn || column == severityColumn {
					cells[i] = row[i]
				}
			}
			line(cells)
		}
	}
	if gaps := notCompared(d); gaps != nil {
		fmt.Fprintf(&out, "\n### Not compared\n\n- %s\n", strings.Join(mapText(gaps, escape), "\n- "))
	}
	if d.Advisories != nil {
		fmt.Fprint(&out, "\n### Advisory data\n\n")
		for _, data := range d.Advisories.Data {
			fmt.Fprintf(&out, "- %s: %s\n", markdownCode(data.Name), dataFacts(data))
		}
		for _, phrase := range d.Advisories.NotScanned {
			fmt.Fprintf(&out, "- Not scanned: %s\n", markdownCode(phrase))
		}
	}
	return out.String()
}

// markdownCode makes a code span, in which nothing is a link, a mention or HTML.
// The two characters that could end the span or its cell are escaped as control characters are.
func markdownCode(text string) string {
	if text == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`).Replace(escape(text)) + "`"
}
