// Package bundle reads and writes bundles: the Kubernetes side of a recipe, for
// a machine that was not baked. A bundle is a tar archive under zstd, with its
// members in the order in which an install needs them, so it is read in one pass.
package bundle

import (
	"github.com/nodebake/nodebake/manifests"
)

const (
	// Format is the name among a recipe's formats, and Suffix ends a bundle's file name.
	Format = "bundle"
	Suffix = ".bundle.tar.zst"
	// Kind is the kind of the index.
	Kind = "Bundle"
)

// The members, in order. Those that end in a slash are prefixes.
const (
	IndexMember = "index.json"
	AgentMember = "nodebake-agent"
	// AptMembers are files at their paths that apt needs first: the recipe's repositories and keys.
	AptMembers = "apt/"
	// DebMembers are the recipe's own packages.
	DebMembers = "debs/"
	// RootMembers are files at their paths. An owner's name, if there is one, overrides its number.
	RootMembers = "root/"
	// ImagesMember and KeptImagesMember are each a tar of an OCI layout, if there are such
	// images. The compressed layers of the second stay in the store once they are unpacked.
	ImagesMember     = "images.tar"
	KeptImagesMember = "images-with-layers.tar"
)

// Index says what a bundle holds, and what an install does besides unpacking it.
type Index struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Manifest lacks what only the machine can tell: its distribution, kernel and
	// packages, and the version and digest of each component that a package brings.
	Manifest *manifests.Manifest `json:"manifest"`
	// Packages are each NAME or NAME=VERSION.
	Packages []string        `json:"packages"`
	Units    manifests.Units `json:"units"`
	// Run are the recipe's scripts.
	Run []string `json:"run,omitempty"`
	// FileBytes is the size of the files, and ImageBytes that of the images while they are compressed.
	FileBytes  int64 `json:"fileBytes"`
	ImageBytes int64 `json:"imageBytes"`
}
