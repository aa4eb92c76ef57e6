package sbom

import (
	"regexp"

	"github.com/nodebake/nodebake/internal/build/inventory"
)

// plainRelease matches the versions that need no escape in a CPE name.
var plainRelease = regexp.MustCompile(`^v\d+(\.\d+)+$`)

// cpeProducts has the NVD's names for the few modules that it lists. Grype finds the standard library's advisories by them.
var cpeProducts = map[string]string{
	"stdlib":                              "golang:go",
	"k8s.io/kubernetes":                   "kubernetes:kubernetes",
	"github.com/containerd/containerd":    "linuxfoundation:containerd",
	"github.com/containerd/containerd/v2": "linuxfoundation:containerd",
	"github.com/opencontainers/runc":      "linuxfoundation:runc",
}

// modules lists the Go modules in a binary.
func modules(a inventory.Artifact) (all []element) {
	for _, m := range a.Modules() {
		all = append(all, element{
			kind: moduleKind, name: m.Path, version: m.Version, purl: moduleURL(m.Path, m.Version), cpe: cpeName(m.Path, m.Version),
		})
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
