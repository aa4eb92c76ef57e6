// Package scan finds the security advisories that affect an image, a bundle, a manifest or a lock, and compares two results.
package scan

import (
	"github.com/nodebake/nodebake/builder/internal/osv"
	"github.com/nodebake/nodebake/builder/internal/source"
)

// Report is the result of a scan. Its text comes from the files, and may have control characters.
type Report struct {
	source.Source
	// Data describes each source of advisories.
	Data []osv.Data `json:"data"`
	// Packages and Programs count the distribution's packages and the Go binaries that were scanned.
	Packages int `json:"packages"`
	Programs int `json:"programs"`
	// Findings are sorted with those that have a fix first, and then by package and severity.
	Findings []Finding `json:"findings"`
	// NotScanned has a phrase for each part of which the report says nothing, with the reason.
	NotScanned []string `json:"notScanned"`
}

// Finding is an advisory that affects one version of a package.
type Finding struct {
	ID string `json:"id"`
	// Aliases are its other IDs, such as its CVE, and the announcements that include it.
	Aliases []string `json:"aliases,omitempty"`
	Summary string   `json:"summary,omitempty"`
	// Severity is unimportant, low, medium, high or critical, or empty if the data does not say.
	Severity string `json:"severity,omitempty"`
	// Ecosystem is "Go" or a release such as "Debian:13". Package is a module or a source package there.
	Ecosystem string `json:"ecosystem"`
	Package   string `json:"package"`
	Version   string `json:"version"`
	// Fixed is the first version with the fix. It is empty if there is none yet.
	Fixed string `json:"fixed,omitempty"`
	// In lists the binary packages, or the paths of the Go binaries, that have the package's code.
	In []string `json:"in"`
	// Kernel marks the kernel's findings, which are many.
	Kernel bool `json:"kernel,omitempty"`
	// Ignored is the entry of the ignore file that covers the finding, if one does.
	Ignored *Ignore `json:"ignored,omitempty"`
}

// FixedAfter reports whether f's fix came in a later version than that of another finding in the same package.
func (f Finding) FixedAfter(other Finding) bool {
	return f.Fixed != "" && other.Fixed != "" && osv.Compare(f.Ecosystem, f.Fixed, other.Fixed) > 0
}

// Fixable counts the findings that have a fix and are not ignored.
func (r *Report) Fixable() (n int) {
	for _, f := range r.Findings {
		if f.Fixed != "" && f.Ignored == nil {
			n++
		}
	}
	return n
}

// Changes says what became of the advisories from one file to another.
type Changes struct {
	Data []osv.Data `json:"data"`
	// Fixed are the first file's findings that the second does not have. New and Open are the second's.
	Fixed []Finding `json:"fixed"`
	New   []Finding `json:"new"`
	Open  []Finding `json:"open"`
	// NotScanned is as in Report, for both files.
	NotScanned []string `json:"notScanned"`
}
