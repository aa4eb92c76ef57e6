package sbom

import (
	"regexp"
	"strings"

	"github.com/nodebake/nodebake/internal/build/bake"
)

var (
	goRelease = regexp.MustCompile(`^go(\d+\.\d+(\.\d+)?)`)
	// plainRelease matches the versions that need no escape in a CPE name.
	plainRelease = regexp.MustCompile(`^v\d+(\.\d+)+$`)
)

// modules lists the Go modules in a program: its own, by which Kubernetes' and containerd's advisories go, the standard library and the rest.
func modules(a bake.Artifact) (all []element) {
	if a.Go == nil {
		return nil
	}
	add := func(module, version string) {
		// What was built from a folder has no version, and would match every advisory. Such are Kubernetes' staging modules.
		if module != "" && strings.HasPrefix(version, "v") && version != "v0.0.0" {
			all = append(all, element{kind: moduleKind, name: module, version: version, purl: moduleURL(module, version), cpe: cpeName(module, version)})
		}
	}
	if a.Version != "" { // releases are often built with none in the module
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

// cpeName returns the NVD's name for the few modules that it knows, or "". Grype finds the standard library's advisories by it.
func cpeName(module, version string) string {
	var product string
	switch module {
	case "stdlib":
		product = "golang:go"
	case "k8s.io/kubernetes":
		product = "kubernetes:kubernetes"
	case "github.com/containerd/containerd", "github.com/containerd/containerd/v2":
		product = "linuxfoundation:containerd"
	case "github.com/opencontainers/runc":
		product = "linuxfoundation:runc"
	}
	if product == "" || !plainRelease.MatchString(version) {
		return ""
	}
	return "cpe:2.3:a:" + product + ":" + version[1:] + ":-:*:*:*:*:*:*"
}
