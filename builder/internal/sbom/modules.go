package sbom

import (
	"regexp"
	"strings"

	"github.com/nodebake/nodebake/internal/build/inventory"
)

var (
	goRelease = regexp.MustCompile(`^go(\d+\.\d+(\.\d+)?)`)
	// plainRelease matches the versions that need no escape in a CPE name.
	plainRelease = regexp.MustCompile(`^v\d+(\.\d+)+$`)
)

// cpeProducts has the NVD's names for the few modules that it lists. Grype finds the standard library's advisories by them.
var cpeProducts = map[string]string{
	"stdlib":                              "golang:go",
	"k8s.io/kubernetes":                   "kubernetes:kubernetes",
	"github.com/containerd/containerd":    "linuxfoundation:containerd",
	"github.com/containerd/containerd/v2": "linuxfoundation:containerd",
	"github.com/opencontainers/runc":      "linuxfoundation:runc",
}

// modules lists the Go modules in a binary: the main module, under which Kubernetes
// and containerd publish their advisories, the standard library, and the dependencies.
func modules(a inventory.Artifact) []element {
	if a.Go == nil {
		return nil
	}
	var all []element
	add := func(module, version string) {
		// A module that was built from a directory, such as Kubernetes' staging modules,
		// has no version and would match every advisory.
		if module == "" || !strings.HasPrefix(version, "v") || version == "v0.0.0" {
			return
		}
		all = append(all, element{
			kind: moduleKind, name: module, version: version, purl: moduleURL(module, version), cpe: cpeName(module, version),
		})
	}
	if a.Version != "" { // Releases are often built with no version in the main module.
		add(a.Go.Main.Path, "v"+a.Version)
	} else {
		add(a.Go.Main.Path, strings.TrimSuffix(a.Go.Main.Version, "+dirty"))
	}
	if m := goRelease.FindStringSubmatch(a.Go.GoVersion); m != nil {
		add("stdlib", "v"+m[1])
	}
	for _, dep := range a.Go.Deps {
		if dep.Replace != nil {
			dep = dep.Replace
		}
		add(dep.Path, dep.Version)
	}
	return all
}

// cpeName returns a module's CPE name, or "" if it has none.
func cpeName(module, version string) string {
	product := cpeProducts[module]
	if product == "" || !plainRelease.MatchString(version) {
		return ""
	}
	return "cpe:2.3:a:" + product + ":" + version[1:] + ":-:*:*:*:*:*:*"
}
