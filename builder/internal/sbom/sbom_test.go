package sbom

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/inventory"
	"github.com/nodebake/nodebake/manifests"
)

var (
	libc = manifests.Package{Name: "libc6", Version: "2.41-12", Arch: "amd64", Source: "glibc"}
	sum  = strings.Repeat("a", 64)
)

func newBOM(t *testing.T, m manifests.Manifest, c inventory.Contents) *BOM {
	t.Helper()
	b, err := New(&m, c)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// outline has a line for each element in each place.
func (b *BOM) outline(e *element, indent string) string {
	text := indent + strings.Join(strings.Fields(e.name+" "+e.purl+" "+e.cpe), " ") + "\n"
	for _, id := range e.contains {
		text += b.outline(b.byID[id], indent+"  ")
	}
	return text
}

func (b *BOM) want(t *testing.T, outline string) {
	t.Helper()
	if got := strings.ReplaceAll(b.outline(b.elements[0], ""), sum, "SUM"); got != outline {
		t.Errorf("got:\n%s\nwant:\n%s", got, outline)
	}
}

func TestAnImagesBOM(t *testing.T) {
	main := debug.Module{Path: "k8s.io/kubernetes", Version: "(devel)"}
	kubelet := &debug.BuildInfo{GoVersion: "go1.25.5 X:boringcrypto", Main: main, Deps: []*debug.Module{
		{Path: "github.com/Azure/Thing", Version: "v1.0.0+incompatible"},
		{Path: "example.com/old", Version: "v1.0.0", Replace: &debug.Module{Path: "example.com/fork", Version: "v1.0.1"}},
		{Path: "k8s.io/api", Version: "v0.0.0", Replace: &debug.Module{Path: "./staging/src/k8s.io/api", Version: "(devel)"}},
		{Path: "k8s.io/apiserver", Version: "v0.0.0"},
	}}
	b := newBOM(t, manifests.Manifest{
		Name: "node", Distro: "debian", Arch: "amd64", MounterPackages: []manifests.Package{libc},
		Packages: []manifests.Package{libc,
			{Name: "libc6", Version: "2.41-12", Arch: "i386", Source: "glibc"},
			{Name: "libstdc++6", Version: "1:14~rc1+b1", Arch: "amd64", Source: "gcc-14", SourceVersion: "14~rc1"},
		},
		Images: []manifests.CachedImage{
			{Ref: "example.com:5000/team/app:1", Digest: "sha256:" + sum},
			{Ref: "example.com/app@sha256:" + sum, Digest: "sha256:" + sum},
		},
	}, inventory.Contents{Distro: "debian", DistroVersion: "13", Artifacts: []inventory.Artifact{
		{Name: "kubelet", Version: "1.34.3", SHA256: sum, Executable: true, Go: kubelet},
		{Name: "my tool?", Path: "/opt/my tool?", SHA256: sum},
	}})
	b.want(t, `node
  debian
    libc6 pkg:deb/debian/libc6@2.41-12?arch=amd64&distro=debian-13&upstream=glibc
    libc6 pkg:deb/debian/libc6@2.41-12?arch=i386&distro=debian-13&upstream=glibc
    libstdc++6 pkg:deb/debian/libstdc%2B%2B6@1:14~rc1%2Bb1?arch=amd64&distro=debian-13&upstream=gcc-14%4014~rc1
  mounter-root
    libc6 pkg:deb/debian/libc6@2.41-12?arch=amd64&distro=debian-13&upstream=glibc
  kubelet pkg:generic/kubelet@1.34.3?checksum=sha256:SUM
    k8s.io/kubernetes pkg:golang/k8s.io/kubernetes@v1.34.3 cpe:2.3:a:kubernetes:kubernetes:1.34.3:-:*:*:*:*:*:*
    stdlib pkg:golang/stdlib@v1.25.5 cpe:2.3:a:golang:go:1.25.5:-:*:*:*:*:*:*
    github.com/Azure/Thing pkg:golang/github.com/azure/thing@v1.0.0%2Bincompatible
    example.com/fork pkg:golang/example.com/fork@v1.0.1
  my tool? pkg:generic/my%20tool%3F?checksum=sha256:SUM
  example.com:5000/team/app:1 pkg:oci/app@sha256:SUM?arch=amd64&repository_url=example.com:5000%2Fteam%2Fapp&tag=1
  example.com/app@sha256:SUM pkg:oci/app@sha256:SUM?arch=amd64&repository_url=example.com%2Fapp
`)
	if debs := slices.DeleteFunc(slices.Clone(b.elements), func(e *element) bool { return e.kind != debKind }); len(debs) != 3 {
		t.Errorf("3 packages, one of them in both roots, make %d elements", len(debs))
	}
}

func TestABundlesBOMClaimsNoDistributionForTheMachine(t *testing.T) {
	m := manifests.Manifest{Name: "node", MounterPackages: []manifests.Package{libc}}
	c := inventory.Contents{Distro: "debian", DistroVersion: "13", Debs: []manifests.Package{{Name: "own", Version: "1", Arch: "all", SHA256: sum}}}
	b := newBOM(t, m, c)
	b.want(t, `node
  own pkg:deb/debian/own@1?arch=all
  mounter-root
    debian
    libc6 pkg:deb/debian/libc6@2.41-12?arch=amd64&distro=debian-13&upstream=glibc
`)
	// A bundle's manifest does not cover its own packages.
	c.Debs[0].SHA256 = strings.Repeat("b", 64)
	if newBOM(t, m, c).serial == b.serial {
		t.Error("two BOMs that differ have one serial number")
	}
}

func TestLicensesInBothFormats(t *testing.T) {
	const copyright = "Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/\n\nFiles: *\nLicense: GPL-2+ or own\n its text\n"
	m := manifests.Manifest{Name: "node", Distro: "debian", Packages: []manifests.Package{libc, {Name: "a"}, {Name: "prose"}}}
	c := inventory.Contents{Distro: "debian", Copyrights: map[string]string{"libc6": copyright, "a": copyright, "prose": "All rights reserved."}}
	b := newBOM(t, m, c)
	spdx, spdxErr := b.SPDX()
	cycloneDX, err := b.CycloneDX()
	if err != nil || spdxErr != nil {
		t.Fatal(spdxErr, err)
	}
	for part, want := range map[string]int{
		`"licenseDeclared": "GPL-2.0-or-later OR LicenseRef-own-`: 2, `"licenseDeclared": "NOASSERTION"`: 1, `"extractedText": "its text"`: 1,
		`"expression": "GPL-2.0-or-later OR LicenseRef-own-`: 2, `"expression"`: 2, `"content": "its text"`: 2,
	} {
		if got := strings.Count(string(spdx)+string(cycloneDX), part); got != want {
			t.Errorf("%s occurs %d times, want %d", part, got, want)
		}
	}
	c.Copyrights["a"] += " has changed\n"
	if newBOM(t, m, c).serial == b.serial {
		t.Error("two BOMs that differ have one serial number")
	}
}
