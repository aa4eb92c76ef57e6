package ui

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/nodebake/nodebake/builder"
)

// CacheInfo prints what a cache holds.
func CacheInfo(out io.Writer, info *builder.CacheUsage, asJSON bool) error {
	all := newCacheReport(info.Parts)
	if asJSON {
		return JSON(out, cacheInfoReport{info.Dir, info.Builds, all})
	}
	fmt.Fprintf(out, "%s holds %s. Running builds: %d.\n", info.Dir, Bytes(all.Size), info.Builds)
	return printCacheParts(out, info.Parts)
}

// Prune prints what was removed from a cache.
func Prune(out io.Writer, r *builder.PruneResult, dryRun, asJSON bool) error {
	removed, kept := newCacheReport(r.Removed), newCacheReport(r.Kept)
	if asJSON {
		return JSON(out, pruneReport{r.Dir, dryRun, removed, kept})
	}
	verb := "Removed"
	if dryRun {
		verb = "Would remove"
	}
	fmt.Fprintf(out, "%s %s from %s, leaving %s.\n", verb, Bytes(removed.Size), r.Dir, Bytes(kept.Size))
	if kept.InUse > 0 {
		fmt.Fprintf(out, "%s of that stays only because running builds use it.\n", Bytes(kept.InUse))
	}
	return printCacheParts(out, r.Removed)
}

func printCacheParts(out io.Writer, parts []builder.CachePart) error {
	if len(parts) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nKIND\tENTRIES\t%10s\tOLDEST USE\n", "SIZE")
	for _, p := range parts {
		fmt.Fprintf(table, "%s\t%7d\t%10s\t%s\n", p.Kind, p.Entries, Bytes(p.Size), p.Oldest.Format("2006-01-02 15:04"))
	}
	return table.Flush()
}

type cacheInfoReport struct {
	Dir    string `json:"dir"`
	Builds int    `json:"builds"`
	cacheReport
}

type pruneReport struct {
	Dir     string      `json:"dir"`
	DryRun  bool        `json:"dryRun"`
	Removed cacheReport `json:"removed"`
	Kept    cacheReport `json:"kept"`
}

type cacheReport struct {
	Size  int64             `json:"size"`
	InUse int64             `json:"inUse"`
	Parts []cachePartReport `json:"parts"`
}

type cachePartReport struct {
	Kind    string    `json:"kind"`
	Entries int       `json:"entries"`
	Size    int64     `json:"size"`
	InUse   int64     `json:"inUse"`
	Oldest  time.Time `json:"oldest"`
}

func newCacheReport(parts []builder.CachePart) cacheReport {
	report := cacheReport{Parts: []cachePartReport{}}
	for _, p := range parts {
		p.Oldest = p.Oldest.UTC().Truncate(time.Second)
		report.Size += p.Size
		report.InUse += p.InUse
		report.Parts = append(report.Parts, cachePartReport(p))
	}
	return report
}
