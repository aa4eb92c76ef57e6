package bake

import (
	"runtime/debug"

	"github.com/nodebake/nodebake/manifests"
)

// Contents is what an SBOM says beyond the manifest.
type Contents struct {
	// Distro and DistroVersion, such as "debian" and "13", are the image's. In a bundle they are the mounter's, if it has that.
	Distro, DistroVersion string
	// Artifacts are what no package brought.
	Artifacts []Artifact
	// Debs are the recipe's own packages that a bundle carries.
	Debs []manifests.Package
}

// Artifact is a program, or a download of the recipe's.
type Artifact struct {
	// Version is empty unless the recipe or the lock gives one.
	Name, Version string
	// Path is in the image. For an archive it is the folder that this was unpacked into, and SHA256 is the archive's.
	Path, SHA256 string
	// Program is false for a download that is not known to be one.
	Program bool
	// Go is nil unless it is a Go program that names its modules.
	Go *debug.BuildInfo
}
