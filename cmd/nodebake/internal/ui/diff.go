package ui

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/builder"
)

// diffTable is one section of the differences, for plain text or Markdown.
type diffTable struct {
	title  string
	header []string
	rows   [][]string
}

// These columns hold nodebake's own words. The others may hold any text.
const (
	changeColumn   = "Change"
	severityColumn = "Severity"
)

// sectionTitles has the sections whose names in JSON do not read well as titles.
var sectionTitles = map[string]string{
	"mounterPackages": "mounter's packages", "images": "cached images", "kernelArgs": "kernel arguments",
	"install": "install steps", "kubernetes": "Kubernetes", "image": "general",
}

var changeKinds = []builder.ChangeKind{
	builder.Added, builder.Removed, builder.Upgraded, builder.Downgraded, builder.Rebuilt, builder.Changed,
}

func sectionTitle(section string) string { return cmp.Or(sectionTitles[section], section) }

func diffTables(d *builder.Differences, files bool) (tables []diffTable) {
	for _, c := range d.Changes {
		if title := sectionTitle(c.Section); len(tables) == 0 || tables[len(tables)-1].title != title {
			tables = append(tables, diffTable{title: title, header: []string{"Name", changeColumn, "From", "To"}})
		}
		last := &tables[len(tables)-1]
		last.rows = append(last.rows, changeRow(c))
	}
	if files && len(d.Files) > 0 {
		// The path is last, since one long one would push every other column aside.
		rows := rowsOf(d.Files, func(f builder.FileChange) []string {
			return []string{string(f.Kind), strings.Join(f.What, ", "), f.Path}
		})
		tables = append(tables, diffTable{"files", []string{changeColumn, "What", "Path"}, rows})
	}
	return tables
}

// changeRow shows digests where the versions do not tell the two sides apart.
func changeRow(c builder.Change) []string {
	side := func(version, digest string) string {
		if version == "" || c.From == c.To {
			return strings.TrimSpace(version + " " + shortDigest(digest))
		}
		return version
	}
	if c.Field != "" {
		c.Name += ": " + c.Field
	}
	return []string{c.Name, string(c.Kind), side(c.From, c.FromDigest), side(c.To, c.ToDigest)}
}

// DiffDetail says what to list instead of counting it.
type DiffDetail struct{ Files, Kernel bool }

// Diff renders differences as tables.
func Diff(d *builder.Differences, detail DiffDetail) string {
	var p page
	advisories, grouped := advisoryTables(d.Advisories, detail.Kernel)
	for _, t := range append(diffTables(d, detail.Files), advisories...) {
		p.table(mapText(append([]string{t.title}, t.header[1:]...), strings.ToUpper), t.rows)
	}
	p.gap()
	for _, sentence := range diffSummary(d) {
		p.linef("%s", sentence)
	}
	if !detail.Files && len(d.Files) > 0 {
		p.linef("--files lists the files.")
	}
	for _, gap := range notCompared(d) {
		p.linef("Not compared: %s.", gap)
	}
	if d.Advisories != nil {
		p.linef("%s", advisorySummary(d.Advisories))
		if grouped {
			p.linef("--all lists the kernel's advisories.")
		}
		p.advisoryNotes(d.Advisories.Data, d.Advisories.NotScanned)
	}
	return p.text.String()
}

// diffSummary counts the changes in a sentence, and the files in another.
func diffSummary(d *builder.Differences) (sentences []string) {
	switch {
	case d.Same && len(d.NotCompared) > 0:
		return []string{"No differences in what can be compared."}
	case d.Same:
		return []string{"No differences."}
	}
	changes, files := map[builder.ChangeKind]int{}, map[builder.ChangeKind]int{}
	for _, c := range d.Changes {
		changes[c.Kind]++
	}
	for _, f := range d.Files {
		files[f.Kind]++
	}
	count := func(label string, counts map[builder.ChangeKind]int) {
		var parts []string
		for _, kind := range changeKinds {
			if counts[kind] > 0 {
				parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
			}
		}
		if parts != nil {
			sentences = append(sentences, label+": "+strings.Join(parts, ", ")+".")
		}
	}
	count("Differences", changes)
	count("Files", files)
	return sentences
}

// notCompared gives each reason once, after its sections.
func notCompared(d *builder.Differences) (gaps []string) {
	sections := map[string][]string{}
	for _, n := range d.NotCompared {
		if sections[n.Reason] == nil {
			gaps = append(gaps, n.Reason)
		}
		sections[n.Reason] = append(sections[n.Reason], sectionTitle(n.Section))
	}
	return mapText(gaps, func(reason string) string { return strings.Join(sections[reason], ", ") + " (" + reason + ")" })
}
