package inventory

import (
	"cmp"
	"debug/buildinfo"
	"io"
	"regexp"
	"runtime/debug"
	"strings"
)

// SmallestGoBinary is a size in bytes that Go's runtime alone exceeds.
const SmallestGoBinary = 512 << 10

// ReadGo reads a few pages of a file. It returns nil unless that is a Go binary that was built from modules.
// A distribution builds its own without modules, and covers them with its own advisories.
func ReadGo(file io.ReaderAt) *debug.BuildInfo {
	info, err := buildinfo.Read(file)
	if err != nil || info.Main.Path == "" && len(info.Deps) == 0 && info.Path != "command-line-arguments" {
		return nil
	}
	return info
}

// Module is a version of a Go module, or of "stdlib". The version starts with "v".
type Module struct{ Path, Version string }

var goRelease = regexp.MustCompile(`^go(\d+\.\d+)(\.\d+)?(?:(rc|beta)(\d+))?`)

// Modules lists the Go modules in a binary: the main module, under which Kubernetes
// and containerd publish their advisories, the standard library, and the dependencies.
func (a Artifact) Modules() (all []Module) {
	if a.Go == nil {
		return nil
	}
	add := func(path, version string) {
		// A module that was built from a directory, such as Kubernetes' staging modules,
		// has no version and would match every advisory.
		if path != "" && strings.HasPrefix(version, "v") && version != "v0.0.0" {
			all = append(all, Module{path, version})
		}
	}
	if a.Version != "" { // Releases are often built with no version in the main module.
		add(a.Go.Main.Path, "v"+a.Version)
	} else {
		add(a.Go.Main.Path, strings.TrimSuffix(a.Go.Main.Version, "+dirty"))
	}
	if m := goRelease.FindStringSubmatch(a.Go.GoVersion); m != nil {
		version := "v" + m[1] + cmp.Or(m[2], ".0")
		if m[3] != "" {
			version += "-" + m[3] + "." + m[4]
		}
		add("stdlib", version)
	}
	for _, dep := range a.Go.Deps {
		dep = cmp.Or(dep.Replace, dep)
		add(dep.Path, dep.Version)
	}
	return all
}
