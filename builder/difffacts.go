package builder

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/manifests"
)

const (
	sectionImage      = "image"
	sectionSystem     = "system"
	sectionKernel     = "kernel"
	sectionKubernetes = "kubernetes"
	sectionComponents = "components"
	sectionPackages   = "packages"
	sectionMounter    = "mounterPackages"
	sectionImages     = "images"
	sectionDownloads  = "downloads"
	sectionFeatures   = "features"
	sectionKernelArgs = "kernelArgs"
	sectionInstall    = "install"
	sectionLayers     = "layers"
	sectionDisk       = "disk"
	sectionDocument   = "document"
)

func diffOrder() []string {
	return []string{
		sectionImage, sectionSystem, sectionKernel, sectionKubernetes, sectionComponents, sectionPackages, sectionMounter, sectionImages,
		sectionDownloads, sectionFeatures, sectionKernelArgs, sectionInstall, sectionLayers, sectionDisk,
	}
}

// diffFacts is what a source says, by section. A section of which it cannot tell is absent, which differs from empty.
type diffFacts map[string][]diffItem

// diffItem is one thing in a section. Several may have one name.
type diffItem struct {
	name, version, digest string
	scheme                versionScheme
	// fields are compared where both sides have them.
	fields map[string]string
}

func itemsOf[T any](all []T, item func(T) diffItem) (items []diffItem) {
	for _, one := range all {
		items = append(items, item(one))
	}
	return items
}

func (s *openedSource) facts() diffFacts {
	switch {
	case s.lock != nil:
		return lockFacts(s.lock)
	case s.bundle != nil:
		return bundleFacts(s.bundle)
	}
	return manifestFacts(s.manifest)
}

func manifestFacts(m *manifests.Manifest) diffFacts {
	return diffFacts{
		sectionImage: {
			{name: "name", version: m.Name}, {name: "arch", version: m.Arch}, {name: "nodebake", version: m.Nodebake, scheme: semverScheme},
			{name: "sandboxImage", version: m.SandboxImage},
		},
		sectionSystem:     {{name: m.Distro, version: m.Release}, rootItem(m.Sealed)},
		sectionKernel:     {{name: "kernel", version: m.Kernel, scheme: debianScheme}},
		sectionKubernetes: kubernetesItems(m.Kubernetes),
		sectionPackages:   packageItems(m.Packages),
		sectionMounter:    packageItems(m.MounterPackages),
		sectionKernelArgs: argumentItems(strings.Join(m.KernelArgs, " ")),
		sectionFeatures:   itemsOf(m.Features, featureItem),
		sectionLayers: itemsOf(m.Layers, func(l manifests.ManifestLayer) diffItem {
			return diffItem{name: l.Name, digest: sha256Digest(l.SHA256)}
		}),
		sectionImages: itemsOf(m.Images, func(image manifests.CachedImage) diffItem {
			item := imageItem(image.Ref, image.Digest)
			item.fields = map[string]string{"pinned": strconv.FormatBool(image.Pinned), "neededBy": neededBy(image)}
			return item
		}),
		sectionComponents: itemsOf(m.Components, func(c manifests.Component) diffItem {
			item := diffItem{name: c.Name, version: c.Version, digest: sha256Digest(c.SHA256), scheme: semverScheme}
			if strings.HasPrefix(c.Version, "sha256:") { // a credential provider has no other
				item.version = ""
			} else if slices.ContainsFunc(m.Packages, func(p manifests.Package) bool { return p.Version == c.Version }) {
				item.scheme = debianScheme
			}
			return item
		}),
	}
}

func bundleFacts(b *bundle.Index) diffFacts {
	facts := manifestFacts(b.Manifest)
	for _, section := range []string{sectionSystem, sectionKernel, sectionPackages, sectionKernelArgs} {
		delete(facts, section)
	}
	install := itemsOf(b.Packages, func(spec string) diffItem {
		name, version, _ := strings.Cut(spec, "=")
		return diffItem{name: "package " + name, version: version, scheme: debianScheme}
	})
	for i, script := range b.Run {
		install = append(install, diffItem{name: fmt.Sprintf("run[%d]", i), digest: digest.FromString(script).String()})
	}
	facts[sectionInstall] = slices.Concat(install,
		itemsOf(b.Units.Enable, func(unit string) diffItem { return diffItem{name: "enable " + unit} }),
		itemsOf(b.Units.Mask, func(unit string) diffItem { return diffItem{name: "mask " + unit} }))
	return facts
}

// kernelPackage gives what "uname -r" prints. The packages that only depend on such a one have no digit there.
var kernelPackage = regexp.MustCompile(`^linux-image-(\d.*?)(-unsigned)?$`)

func lockFacts(l *manifests.Lock) diffFacts {
	packages := func(locked manifests.LockedPackages) []diffItem {
		var all []manifests.Package
		for _, p := range locked.Packages {
			all = append(all, manifests.Package{Name: p.Name, Version: p.Version, Arch: p.Arch, SHA256: p.SHA256})
		}
		return packageItems(all)
	}
	var versions []string
	for _, k := range l.Kubernetes {
		versions = append(versions, k.Version)
	}
	facts := diffFacts{
		sectionKernel:     nil,
		sectionKubernetes: kubernetesItems(versions),
		sectionPackages:   packages(l.Base),
		sectionMounter:    packages(l.Mounter),
		sectionImages:     itemsOf(l.Images, func(image manifests.LockedImage) diffItem { return imageItem(image.Ref, image.Digest) }),
		sectionDownloads: itemsOf(l.Downloads, func(d manifests.LockedDownload) diffItem {
			return diffItem{name: d.Name, version: d.Version, digest: sha256Digest(d.SHA256), scheme: semverScheme}
		}),
	}
	for _, p := range l.Base.Packages {
		if m := kernelPackage.FindStringSubmatch(p.Name); m != nil && !strings.HasSuffix(p.Name, "-dbg") {
			facts[sectionKernel] = append(facts[sectionKernel], diffItem{name: "kernel", version: m[1], scheme: debianScheme})
		}
	}
	return facts
}

// addDisk adds what lies outside the root, and puts the real command line in place of the manifest's
// arguments. Any two images have different UUIDs, so a partition's name stands for its UUID. uki is from boot.Bare.
func (f diffFacts) addDisk(in *DiskInspection, uki []byte) {
	line := in.CommandLine
	for _, p := range in.Partitions {
		f[sectionDisk] = append(f[sectionDisk], diffItem{
			name: "partition " + p.Name, version: strconv.FormatFloat(float64(p.Size)/mib, 'f', -1, 64) + " MiB", fields: map[string]string{"type": p.Type},
		})
		line = strings.ReplaceAll(line, p.UUID, "("+p.Name+")")
	}
	if in.RootHash != "" {
		line = strings.ReplaceAll(line, in.RootHash, "(hash)")
		f[sectionDisk] = append(f[sectionDisk], diffItem{name: "root hash", digest: sha256Digest(in.RootHash)})
	}
	if in.Signer != nil {
		f[sectionDisk] = append(f[sectionDisk], diffItem{name: "signer", version: in.Signer.Subject, digest: sha256Digest(in.Signer.SHA256)})
	}
	f[sectionKernelArgs] = argumentItems(line)
	uki = bytes.Replace(uki, []byte(in.CommandLine), []byte(line), 1)
	f[sectionDisk] = append(f[sectionDisk], diffItem{name: "kernel image", digest: digest.FromBytes(uki).String()})
}

func (f diffFacts) dropPlaceholder() {
	for _, section := range []string{sectionPackages, sectionMounter} {
		if items, told := f[section]; told {
			f[section] = slices.DeleteFunc(items, func(p diffItem) bool { return p.name == bake.PlaceholderPackage })
		}
	}
}

func sha256Digest(hex string) string {
	if hex == "" {
		return ""
	}
	return "sha256:" + hex
}

func rootItem(sealed *manifests.Sealed) diffItem {
	if sealed == nil {
		return diffItem{name: "root", version: "writable"}
	}
	return diffItem{name: "root", version: "sealed", fields: map[string]string{"writable": strings.Join(sealed.Writable, " ")}}
}

func kubernetesItems(versions []string) []diffItem {
	items := itemsOf(versions, func(v string) diffItem { return diffItem{name: "extra version", version: v, scheme: semverScheme} })
	if len(items) > 0 {
		items[0].name = "version"
	}
	return items
}

// packageItems names a package NAME:ARCH, as dpkg does, if it is for another architecture than dpkg itself.
func packageItems(packages []manifests.Package) []diffItem {
	var native string
	if i := slices.IndexFunc(packages, func(p manifests.Package) bool { return p.Name == "dpkg" }); i >= 0 {
		native = packages[i].Arch
	}
	return itemsOf(packages, func(p manifests.Package) diffItem {
		if p.Arch != "all" && p.Arch != cmp.Or(native, p.Arch) {
			p.Name += ":" + p.Arch
		}
		return diffItem{name: p.Name, version: p.Version, digest: sha256Digest(p.SHA256), scheme: debianScheme}
	})
}

// imageItem takes the tag for the version.
func imageItem(ref, digest string) diffItem {
	item := diffItem{digest: digest, scheme: semverScheme}
	item.name, _, _ = strings.Cut(ref, "@")
	if colon := strings.LastIndex(item.name, ":"); colon > strings.LastIndex(item.name, "/") {
		item.name, item.version = item.name[:colon], item.name[colon+1:]
	}
	return item
}

// neededBy leaves out Kubernetes' versions, or every upgrade of that would change all of its images.
func neededBy(image manifests.CachedImage) string {
	var needs []string
	for _, need := range image.NeededBy {
		if !strings.HasPrefix(need, manifests.NeededByFeature) {
			need, _, _ = strings.Cut(need, "/")
		}
		needs = append(needs, need)
	}
	slices.Sort(needs)
	return strings.Join(slices.Compact(needs), " ")
}

func featureItem(f manifests.BakedFeature) diffItem {
	// What may be long is given by its digest.
	brief := func(text string) string {
		if text == "" {
			return ""
		}
		return fmt.Sprintf("%.19s", digest.FromString(text))
	}
	return diffItem{name: f.Name, fields: map[string]string{
		"when.pciVendor": f.When.PCIVendor, "packages": strings.Join(f.Packages, " "), "modules": strings.Join(f.Modules, " "),
		"units": strings.Join(f.Units, " "), "files": brief(strings.Join(f.Files, "\n")), "containerd": brief(f.Containerd),
	}}
}

// kernelArgument ends at a space that is not between quotes.
var kernelArgument = regexp.MustCompile(`(?:[^\s"]|"[^"]*"?)+`)

// argumentItems keeps the values of a repeated argument together, since their order counts.
func argumentItems(line string) (items []diffItem) {
	at := map[string]int{}
	for _, argument := range kernelArgument.FindAllString(line, -1) {
		name, value, _ := strings.Cut(argument, "=")
		if i, seen := at[name]; seen {
			items[i].version += " " + value
			continue
		}
		at[name], items = len(items), append(items, diffItem{name: name, version: value})
	}
	return items
}
