package manifests

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/limit"
)

// Where an image keeps its manifest.
const (
	ManifestPath = "/usr/share/nodebake/manifest.json"
	// InstallCompletePath is the same for people, at the path that provisioning scripts test for.
	InstallCompletePath = "/opt/azure/vhd-install.complete"
)

// VersionUnknown is the version of a component or package whose binary the recipe has replaced.
const VersionUnknown = "unknown"

// Manifest says what a finished image holds.
type Manifest struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// Nodebake is the release that built the image.
	Nodebake string `json:"nodebake"`
	// Bundle is the SHA-256 of the bundle that was installed. A baked image has none.
	Bundle  string `json:"bundle,omitempty"`
	Distro  string `json:"distro"`
	Release string `json:"release"`
	Arch    string `json:"arch"`
	// Kernel is what "uname -r" prints.
	Kernel string `json:"kernel"`
	// KernelArgs are the recipe's additions to the kernel's command line.
	KernelArgs []string `json:"kernelArgs,omitempty"`
	// Kubernetes lists the baked versions, the default one first.
	Kubernetes []string `json:"kubernetes"`
	// SandboxImage is the pause image that containerd is set to use.
	SandboxImage string          `json:"sandboxImage"`
	Components   []Component     `json:"components"`
	Packages     []Package       `json:"packages"`
	Images       []CachedImage   `json:"images"`
	Layers       []ManifestLayer `json:"layers"`
	Features     []BakedFeature  `json:"features,omitempty"`
	// Sealed is set if the root is read-only and verified.
	Sealed *Sealed `json:"sealed,omitempty"`
	// MounterPackages are the packages in the mounter's root.
	MounterPackages []Package `json:"mounterPackages,omitempty"`
	// FileList is nil for a bundle, and for an image from a release that recorded none.
	FileList *FileList `json:"fileList,omitempty"`
}

// Sealed describes an image with disk.mode: sealed.
type Sealed struct {
	// Writable are the folders, besides /var, whose changes go to the state partition.
	Writable []string `json:"writable"`
}

// Component is a program that makes the image a node: nodebake-agent, containerd,
// runc, cni-plugins, mounter, a credential provider, and for each baked version
// kubelet, kubeadm and kubectl.
type Component struct {
	Name string `json:"name"`
	// Version is "unknown" if the recipe has put another binary in its place.
	Version string `json:"version"`
	// Path is its main file in the image, and SHA256 that file's digest.
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// Package is an installed package of the distribution.
type Package struct {
	Name string `json:"name"`
	// Version is "unknown" if Replaced has anything.
	Version string `json:"version"`
	Arch    string `json:"arch"`
	// Source and SourceVersion are those of the source package, by which advisories go. Where one is empty, it is the package's own.
	// A signed kernel or boot loader has those of the code that was signed.
	Source        string `json:"source,omitempty"`
	SourceVersion string `json:"sourceVersion,omitempty"`
	// SHA256 is the digest of the .deb file. A package that a run script installed has none.
	SHA256 string `json:"sha256,omitempty"`
	// BuiltUsing are the other source packages whose code is in it, such as a Go or Rust binary's libraries.
	BuiltUsing []SourcePackage `json:"builtUsing,omitempty"`
	// Replaced are the paths of its binaries that the recipe has replaced.
	Replaced []string `json:"replaced,omitempty"`
}

// SourcePackage is a source package of the distribution.
type SourcePackage struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// CachedImage is a container image in containerd's store.
type CachedImage struct {
	// Ref is the full reference, such as docker.io/library/nginx:1.27.
	Ref string `json:"ref"`
	// Digest is what Ref resolves to: the index of a multi-platform image, else its manifest.
	Digest string `json:"digest"`
	// ID is the digest of the image's config, by which CRI knows it.
	ID     string `json:"id"`
	Pinned bool   `json:"pinned"`
	// NeededBy is empty for an image that every node keeps. Otherwise a node keeps
	// it only if one of these applies, each a NeededBy prefix and a version or name.
	NeededBy []string `json:"neededBy,omitempty"`
}

// The prefixes of CachedImage.NeededBy.
const (
	NeededByKubernetes   = "kubernetes/"
	NeededByControlPlane = "control-plane/"
	NeededByFeature      = "feature/"
)

// Names returns the image's names in containerd's store: by id, by digest and, if it has one, by tag.
func (i CachedImage) Names() []string {
	tagged, _, _ := strings.Cut(i.Ref, "@")
	repository := tagged
	if colon := strings.LastIndex(tagged, ":"); colon > strings.LastIndex(tagged, "/") {
		repository = tagged[:colon]
	}
	names := []string{i.ID, repository + "@" + i.Digest}
	if tagged != repository {
		names = append(names, tagged)
	}
	return names
}

// ManifestLayer is one of the layers that the root file system was merged from.
type ManifestLayer struct {
	Name string `json:"name"`
	// SHA256 covers the layer's paths, metadata and content.
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// ParseManifest reads a manifest. Fields that a later release added are ignored.
func ParseManifest(data []byte) (*Manifest, error) {
	if len(data) > limit.Document {
		return nil, fmt.Errorf("not a nodebake manifest: %w", limit.ErrDocument)
	}
	var m Manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("not a nodebake manifest: %w", err)
	}
	if m.APIVersion != APIVersion || m.Kind != KindManifest {
		return nil, fmt.Errorf("not a %s manifest: it has apiVersion %q and kind %q", APIVersion, m.APIVersion, m.Kind)
	}
	return &m, nil
}

// Marshal returns the manifest as it is stored.
func (m *Manifest) Marshal() ([]byte, error) { return marshalDocument(m) }
