package ui

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/nodebake/nodebake/builder"
)

// Build prints the layers and outputs of a build.
func Build(out io.Writer, r *builder.Result, lock string, took time.Duration) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nLAYER\t%10s\t%7s\tSOURCE\n", "SIZE", "TIME")
	for _, l := range r.Layers {
		source := "built"
		if l.Cached {
			source = "cache"
		}
		fmt.Fprintf(table, "%s\t%10s\t%7s\t%s\n", l.Name, Bytes(l.Size), formatDuration(l.Took), source)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	what := fmt.Sprintf("a disk of %s with %s used", Bytes(r.DiskSize), Bytes(r.DiskUsed))
	if r.DiskSize == 0 {
		what = "a bundle of " + Bytes(r.Files[0].Size)
	}
	fmt.Fprintf(out, "\nBuilt %s in %s: %s.\n", r.Manifest.Name, formatDuration(took), what)
	for _, f := range r.Files {
		if f.Unchanged {
			fmt.Fprintln(out, " ", f.Path, "(unchanged)")
		} else {
			fmt.Fprintln(out, " ", f.Path)
		}
	}
	if r.LockChanged {
		fmt.Fprintln(out, " ", lock, "(keep it with the recipe)")
	}
	return nil
}

type buildReport struct {
	Name        string        `json:"name"`
	Seconds     float64       `json:"seconds"`
	DiskSize    int64         `json:"diskSize"`
	DiskUsed    int64         `json:"diskUsed"`
	Lock        string        `json:"lock"`
	LockChanged bool          `json:"lockChanged"`
	Files       []fileReport  `json:"files"`
	Layers      []layerReport `json:"layers"`
}

type fileReport struct {
	Format    string  `json:"format"`
	Path      string  `json:"path"`
	Size      int64   `json:"size"`
	Seconds   float64 `json:"seconds"`
	Unchanged bool    `json:"unchanged"`
}

type layerReport struct {
	Name    string  `json:"name"`
	Size    int64   `json:"size"`
	Seconds float64 `json:"seconds"`
	Cached  bool    `json:"cached"`
}

// BuildJSON is Build as JSON.
func BuildJSON(out io.Writer, r *builder.Result, lock string, took time.Duration) error {
	report := buildReport{
		Name: r.Manifest.Name, Seconds: seconds(took), DiskSize: r.DiskSize, DiskUsed: r.DiskUsed,
		Lock: lock, LockChanged: r.LockChanged,
	}
	for _, f := range r.Files {
		report.Files = append(report.Files, fileReport{f.Format, f.Path, f.Size, seconds(f.Took), f.Unchanged})
	}
	for _, l := range r.Layers {
		report.Layers = append(report.Layers, layerReport{l.Name, l.Size, seconds(l.Took), l.Cached})
	}
	return JSON(out, report)
}
