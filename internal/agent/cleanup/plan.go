package cleanup

import (
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/features"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/manifests"
)

// Usage is what a node uses of its image.
type Usage struct {
	Manifest *manifests.Manifest
	// Kubernetes is the version in use.
	Kubernetes   string
	ControlPlane bool
	Features     features.Selection
	// UserFile reports whether the user data has put a file of its own at a path.
	UserFile func(name string) bool
}

// plan is the content of planFile.
type plan struct {
	Paths    []string `json:"paths,omitempty"`
	Packages []string `json:"packages,omitempty"`
	// Masks become links to /dev/null, which disable the settings of the same name under /usr/lib.
	Masks []string `json:"masks,omitempty"`
	// Images are names in containerd's store.
	Images []string `json:"images,omitempty"`
}

func newPlan(h *host.Host, u Usage) plan {
	p := plan{Images: unneededImages(u)}
	for _, version := range u.Manifest.Kubernetes {
		if version != u.Kubernetes {
			p.Paths = append(p.Paths, paths.KubernetesDir+"/"+version)
		}
	}
	var keptPackages []string
	for _, f := range u.Features.On {
		keptPackages = append(keptPackages, f.Packages...)
	}
	for _, f := range u.Features.Off {
		p.Paths = append(p.Paths, slices.DeleteFunc(slices.Clone(f.Files), u.UserFile)...)
		for _, name := range f.Packages {
			if !slices.Contains(keptPackages, name) && !slices.Contains(p.Packages, name) {
				p.Packages = append(p.Packages, name)
			}
		}
	}
	if u.Manifest.Sealed != nil {
		return p.forSealedRoot(h, u)
	}
	return p
}

// unneededImages returns every name of the images that the node does not need, but no name that a needed image shares.
func unneededImages(u Usage) []string {
	needs := []string{manifests.NeededByKubernetes + u.Kubernetes}
	if u.ControlPlane {
		needs = append(needs, manifests.NeededByControlPlane+u.Kubernetes)
	}
	for _, f := range u.Features.On {
		needs = append(needs, manifests.NeededByFeature+f.Name)
	}
	var unneeded, kept []string
	for _, image := range u.Manifest.Images {
		if len(image.NeededBy) == 0 || slices.ContainsFunc(image.NeededBy, func(by string) bool { return slices.Contains(needs, by) }) {
			kept = append(kept, image.Names()...)
		} else {
			unneeded = append(unneeded, image.Names()...)
		}
	}
	slices.Sort(unneeded)
	return slices.DeleteFunc(slices.Compact(unneeded), func(name string) bool { return slices.Contains(kept, name) })
}

// maskableDirs are those in which a file under /etc overrides the one of the same name under /usr/lib.
var maskableDirs = []string{"modprobe.d", "modules-load.d", "sysctl.d", "udev/rules.d"}

// forSealedRoot reduces p to what a sealed node can do. No package can be purged
// there, so the files that are writable are deleted, and the read-only settings are masked.
func (p plan) forSealedRoot(h *host.Host, u Usage) plan {
	names := p.Paths
	for _, pkg := range p.Packages {
		names = append(names, slices.DeleteFunc(packageFiles(h, pkg, u.Manifest.Arch), u.UserFile)...)
	}
	reduced := plan{Images: p.Images}
	for _, name := range names {
		resolved := h.ResolveParent(name)
		setting := strings.TrimPrefix(strings.TrimPrefix(resolved, "/usr/lib/"), "/usr/local/lib/")
		mask := "/etc/" + setting
		switch {
		case sealed.CanWrite(resolved, u.Manifest.Sealed.Writable) && !sealed.Guarded(resolved):
			reduced.Paths = append(reduced.Paths, resolved)
		case slices.Contains(maskableDirs, path.Dir(setting)):
			// A file of that name in /etc masks it already, unless that is removed too.
			if !h.Exists(mask) || slices.Contains(names, mask) {
				reduced.Masks = append(reduced.Masks, mask)
			}
		}
	}
	return reduced
}

// packageFiles omits the directories in dpkg's list, which the package may share with others.
func packageFiles(h *host.Host, pkg, arch string) []string {
	var files []string
	for _, list := range []string{pkg, pkg + ":" + arch} {
		for line := range strings.Lines(h.Text("/var/lib/dpkg/info/" + list + ".list")) {
			if name := strings.TrimSpace(line); !h.IsDir(name) {
				files = append(files, name)
			}
		}
	}
	return files
}
