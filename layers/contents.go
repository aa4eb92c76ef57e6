package layers

import (
	"debug/buildinfo"
	"encoding/hex"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// contents gathers what an SBOM needs beyond the manifest.
func (b *baker) contents(s stack, view *tree.View, m *manifests.Manifest) (c bake.Contents, err error) {
	for _, root := range []string{paths.MounterRoot, ""} {
		text, _ := view.ReadFile(root + "/usr/lib/os-release") // a bundle has at most the mounter's
		if found := regexp.MustCompile(`(?m)^VERSION_ID="?([0-9.]+)`).FindSubmatch(text); found != nil {
			c.Distro, c.DistroVersion = b.recipe.Base.Distro, string(found[1])
		}
	}
	if m.Distro != "" && c.Distro == "" {
		c.Distro, c.DistroVersion = m.Distro, m.Release
	}
	c.Artifacts, err = withGoPrograms(withReplacements(append(ownPrograms(s, m), b.downloadedFiles(view)...), m, view), s, view)
	return c, err
}

func (b *baker) bundleContents(s stack, content *bundleContent) (bake.Contents, error) {
	c, err := b.contents(s, content.view, content.index.Manifest)
	for _, d := range content.debs {
		p := describePackage(d.Control)
		p.SHA256 = d.sha256
		c.Debs = append(c.Debs, p)
	}
	return c, err
}

// ownPrograms are the components that no package stands for.
func ownPrograms(s stack, m *manifests.Manifest) (all []bake.Artifact) {
	for _, c := range m.Components {
		packaged := slices.ContainsFunc(s, func(l *layer) bool {
			return slices.ContainsFunc(l.components, func(own component) bool { return own.path == c.Path && own.fromPackage != "" })
		})
		if c.Version == manifests.VersionUnknown {
			c.Version, packaged = "", false
		}
		if strings.HasPrefix(c.Version, "sha256:") { // a credential provider's digest
			c.Version = ""
		}
		if !packaged {
			all = append(all, bake.Artifact{Name: c.Name, Version: c.Version, Path: c.Path, SHA256: c.SHA256, Program: true})
		}
	}
	return all
}

func (b *baker) downloadedFiles(view *tree.View) (all []bake.Artifact) {
	for _, f := range b.fileEntries() {
		if len(f.URLs) == 0 || view.Lstat(f.Path) == nil { // a script may have removed it
			continue
		}
		pin, _ := findDownload(b.lock, f.download())
		a := bake.Artifact{Name: path.Base(f.Path), Path: path.Clean(f.Path), SHA256: pin.SHA256}
		if file := view.Stat(f.Path); file != nil && file.Type == tree.File { // a later entry or script may have replaced it
			a.SHA256 = hex.EncodeToString(file.SHA256[:])
		}
		all = append(all, a)
	}
	return all
}

// withReplacements adds the files that have taken the place of packages' binaries.
func withReplacements(all []bake.Artifact, m *manifests.Manifest, view *tree.View) []bake.Artifact {
	for _, p := range slices.Concat(m.Packages, m.MounterPackages) {
		for _, name := range p.Replaced {
			file := view.Stat(name)
			if file == nil || file.Type != tree.File || slices.ContainsFunc(all, func(a bake.Artifact) bool { return view.Stat(a.Path) == file }) {
				continue
			}
			all = append(all, bake.Artifact{Name: path.Base(name), Path: name, SHA256: hex.EncodeToString(file.SHA256[:]), Program: true})
		}
	}
	return all
}

// withGoPrograms gives the artifacts their Go modules, and adds the other Go programs, each content once.
func withGoPrograms(all []bake.Artifact, s stack, view *tree.View) ([]bake.Artifact, error) {
	for _, e := range possibleGoPrograms(s, view) {
		info, err := goModules(e)
		if err != nil {
			return nil, err
		}
		if info == nil {
			continue
		}
		sum, listed := hex.EncodeToString(e.SHA256[:]), false
		for i := range all {
			if all[i].SHA256 == sum {
				all[i].Go, all[i].Program, listed = info, true, true
			}
		}
		if !listed {
			all = append(all, bake.Artifact{Name: path.Base(e.Path), Path: e.Path, SHA256: sum, Program: true, Go: info})
		}
	}
	return all, nil
}

// possibleGoPrograms passes over the container images, and over Debian's packages, which its own advisories cover.
func possibleGoPrograms(s stack, view *tree.View) (files []*tree.Entry) {
	const smallest = 512 << 10 // Go's runtime alone is larger
	for _, l := range s {
		if l.name == "base" || l.name == "images" || l.name == "cni" && l.components[0].fromPackage != "" {
			continue
		}
		for _, t := range l.trees {
			for i := range t.Entries {
				e := &t.Entries[i]
				if e.Type != tree.File || e.Size < smallest || isUnder(e.Path, paths.MounterRoot) {
					continue
				}
				if final := view.Lstat(e.Path); final != nil && final.SHA256 == e.SHA256 && final.Mode&0o111 != 0 {
					files = append(files, final)
				}
			}
		}
	}
	return files
}

// goModules reads a few pages of a file. It returns nil unless that is a Go program that was built from modules.
func goModules(e *tree.Entry) (*debug.BuildInfo, error) {
	content, err := e.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if info, err := buildinfo.Read(content); err == nil && (info.Main.Path != "" || len(info.Deps) > 0) {
		return info, nil
	}
	return nil, nil
}
