// Package installlog records what was installed, in the same way for a build and for the install of a bundle.
package installlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/manifests"
)

// Package describes a package from the fields of its dpkg stanza. source is empty, NAME or "NAME (VERSION)".
func Package(name, version, arch, source string) manifests.Package {
	sourceName, sourceVersion, _ := strings.Cut(source, "(")
	return manifests.Package{
		Name: name, Version: version, Arch: arch,
		Source: strings.TrimSpace(sourceName), SourceVersion: strings.Trim(sourceVersion, " )"),
	}
}

// WithBuiltUsing adds the source packages in a stanza's Built-Using and Static-Built-Using, each "NAME (= VERSION)".
// The source of a signed package holds only signatures, so the one that it is named after takes its place.
func WithBuiltUsing(p manifests.Package, fields ...string) manifests.Package {
	for item := range strings.SplitSeq(strings.Join(fields, ","), ",") {
		name, version, found := strings.Cut(item, "(")
		source := manifests.SourcePackage{Name: strings.TrimSpace(name), Version: strings.Trim(version, " =)")}
		if found && !slices.Contains(p.BuiltUsing, source) {
			p.BuiltUsing = append(p.BuiltUsing, source)
		}
	}
	signed := cmp.Or(p.Source, p.Name)
	if !slices.Contains(strings.Split(signed, "-"), "signed") {
		return p
	}
	// For example, linux for linux-signed-amd64, and grub2 for grub-efi-amd64-signed.
	stem, _, _ := strings.Cut(signed, "-")
	i := slices.IndexFunc(p.BuiltUsing, func(s manifests.SourcePackage) bool { return strings.HasPrefix(s.Name, stem) })
	if i < 0 {
		return p
	}
	p.Source, p.SourceVersion = p.BuiltUsing[i].Name, p.BuiltUsing[i].Version
	if p.SourceVersion == p.Version {
		p.SourceVersion = ""
	}
	p.BuiltUsing = slices.Delete(p.BuiltUsing, i, i+1)
	return p
}

// Text is the file at manifests.InstallCompletePath: the manifest for people, and for scripts that grep for "  - NAME version V".
func Text(m *manifests.Manifest) []byte {
	out := fmt.Appendf(nil, "Image %s (%s %s, %s), built by nodebake %s\nComponents:\n  - kernel version %s\n",
		m.Name, m.Distro, m.Release, m.Arch, m.Nodebake, m.Kernel)
	for _, c := range m.Components {
		out = fmt.Appendf(out, "  - %s version %s\n", c.Name, c.Version)
	}
	out = append(out, "Container images:\n"...)
	for _, i := range m.Images {
		out = fmt.Appendf(out, "  - %s version %s\n", i.Ref, i.Digest)
	}
	out = append(out, "Packages:\n"...)
	for _, p := range m.Packages {
		out = fmt.Appendf(out, "  - %s version %s\n", p.Name, p.Version)
	}
	return out
}
