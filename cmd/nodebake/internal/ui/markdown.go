package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder"
)

// DiffMarkdown writes release notes, with GitHub's tables.
func DiffMarkdown(d *builder.Differences, files bool) string {
	var out strings.Builder
	if d.From.Path == d.To.Path {
		fmt.Fprintf(&out, "## Changes in %s\n", markdownCode(d.To.Path))
	} else {
		fmt.Fprintf(&out, "## Changes from %s to %s\n", markdownCode(d.From.Path), markdownCode(d.To.Path))
	}
	fmt.Fprintf(&out, "\n%s\n", strings.Join(diffSummary(d), " "))
	line := func(cells []string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	for _, t := range diffTables(d, files) {
		fmt.Fprintf(&out, "\n### %s%s\n\n", strings.ToUpper(t.title[:1]), t.title[1:])
		line(t.header)
		line(mapText(t.header, func(string) string { return "---" }))
		for _, row := range t.rows {
			cells, change := mapText(row, markdownCode), slices.Index(t.header, changeColumn)
			cells[change] = row[change]
			line(cells)
		}
	}
	if gaps := notCompared(d); gaps != nil {
		fmt.Fprintf(&out, "\n### Not compared\n\n- %s\n", strings.Join(mapText(gaps, escape), "\n- "))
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
