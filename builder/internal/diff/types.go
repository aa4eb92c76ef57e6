package diff

import (
	"github.com/nodebake/nodebake/builder/internal/scan"
	"github.com/nodebake/nodebake/builder/internal/source"
)

// Differences lists what changed from one image, bundle, manifest or lock to another.
// Its text comes from the files, and may have control characters.
type Differences struct {
	From source.Source `json:"from"`
	To   source.Source `json:"to"`
	// Same reports that nothing that could be compared differs.
	Same bool `json:"same"`
	// Changes are in the order of their sections, and then by name.
	Changes []Change `json:"changes"`
	// Files are the paths that differ between two disks, or the members that differ between two bundles.
	Files       []FileChange  `json:"files"`
	NotCompared []NotCompared `json:"notCompared"`
	// Advisories is nil unless they were asked for. It does not count towards Same.
	Advisories *scan.Changes `json:"advisories,omitempty"`
}

// Change is one difference.
type Change struct {
	// Section is one of image, system, kernel, kubernetes, components, packages, mounterPackages, images,
	// downloads, features, kernelArgs, settings, install, layers, disk and document.
	Section string `json:"section"`
	Name    string `json:"name"`
	Kind    Kind   `json:"change"`
	// Field names what changed about the item, if that is neither its version nor its digest.
	Field string `json:"field,omitempty"`
	// From and To are versions, tags or values.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// FromDigest and ToDigest start with "sha256:".
	FromDigest string `json:"fromDigest,omitempty"`
	ToDigest   string `json:"toDigest,omitempty"`
}

// Kind says how something differs.
type Kind string

// The kinds of change.
const (
	Added      Kind = "added"
	Removed    Kind = "removed"
	Upgraded   Kind = "upgraded"
	Downgraded Kind = "downgraded"
	// Rebuilt is the same version with another digest.
	Rebuilt Kind = "rebuilt"
	// Changed is any other difference, such as between values that have no order.
	Changed Kind = "changed"
)

// FileChange is a path that was Added, Removed or Changed.
type FileChange struct {
	Path string `json:"path"`
	Kind Kind   `json:"change"`
	// What lists, for a changed path, which of type, content, target, device, mode, owner, xattrs and time differ.
	What []string `json:"what,omitempty"`
}

// NotCompared is a section, or "files", that could not be compared.
type NotCompared struct {
	Section string `json:"section"`
	Reason  string `json:"reason"`
}
