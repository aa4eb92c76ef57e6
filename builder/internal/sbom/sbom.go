// Package sbom says what is in an image, as SPDX and CycloneDX, and what it was built from, as SLSA provenance.
// The documents depend on their inputs alone, and name no address or path outside the image.
package sbom

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const home = "https://github.com/nodebake/nodebake"

// Bill is a bill of materials, in no format yet.
type Bill struct {
	// elements start with the image itself. One that several others contain is there once.
	elements []*element
	byID     map[string]*element
	nodebake string
	// serial tells this bill from every other.
	serial uuid.UUID
}

type kind int

const (
	wholeKind kind = iota // the image or the bundle
	systemKind
	rootKind // the mounter's
	debKind
	programKind
	fileKind
	moduleKind
	containerKind
)

type element struct {
	kind                       kind
	id, name, version, comment string
	purl, cpe                  string
	// path is in the image.
	path, sha256 string
	// source and sourceVersion are a deb's.
	source, sourceVersion string
	contains              []string
}

// New lists what an image holds. A manifest with no distribution is a bundle's.
func New(m *manifests.Manifest, c bake.Contents) (*Bill, error) {
	b := &Bill{byID: map[string]*element{}, nodebake: m.Nodebake}
	document, err := m.Marshal()
	if err != nil {
		return nil, err
	}
	whole := b.add(nil, element{kind: wholeKind, name: m.Name, version: fmt.Sprintf("sha256:%x", sha256.Sum256(document)), comment: "A Kubernetes node's disk image."})
	system, distro := element{kind: systemKind, name: c.Distro, version: c.DistroVersion}, c.Distro+"-"+c.DistroVersion
	if isBundle(m) {
		whole.comment = "A bundle. What its install takes from the machine's repositories is not listed."
		b.addDebs(whole, c.Debs, "")
	} else {
		b.addDebs(b.add(whole, system), m.Packages, distro)
	}
	if len(m.MounterPackages) > 0 {
		root := b.add(whole, element{kind: rootKind, name: "mounter-root", path: paths.MounterRoot})
		if isBundle(m) { // without it, Trivy matches no package
			b.add(root, system)
		}
		b.addDebs(root, m.MounterPackages, distro)
	}
	for _, a := range c.Artifacts {
		e := element{kind: fileKind, name: a.Name, version: a.Version, path: a.Path, sha256: a.SHA256, purl: genericURL(a.Name, a.Version, a.SHA256)}
		if a.Program {
			e.kind = programKind
		}
		artifact := b.add(whole, e)
		for _, module := range modules(a) {
			b.add(artifact, module)
		}
	}
	for _, image := range m.Images {
		purl, err := imageURL(image.Ref, image.Digest, m.Arch)
		if err != nil {
			return nil, err
		}
		b.add(whole, element{kind: containerKind, name: image.Ref, version: image.Digest, sha256: strings.TrimPrefix(image.Digest, "sha256:"), purl: purl})
	}
	var ids []string
	for _, e := range b.elements {
		ids = append(ids, e.id, e.sha256)
	}
	b.serial = uuid.NewSHA1(uuid.NameSpaceURL, []byte(home+"/"+cache.Key(ids)))
	return b, nil
}

func isBundle(m *manifests.Manifest) bool { return m.Distro == "" }

func (b *Bill) addDebs(parent *element, packages []manifests.Package, distro string) {
	for _, p := range packages {
		if len(p.Replaced) > 0 {
			p.Version = ""
			b.add(parent, element{
				kind: debKind, name: p.Name, purl: debURL(p, distro),
				comment: "Its version is unknown, because the recipe has replaced " + strings.Join(p.Replaced, ", ") + ".",
			})
			continue
		}
		deb := b.add(parent, debElement(p, distro))
		for _, source := range p.BuiltUsing {
			b.add(deb, debElement(manifests.Package{Name: source.Name, Version: source.Version, Arch: "source"}, distro))
		}
	}
}

func debElement(p manifests.Package, distro string) element {
	return element{
		kind: debKind, name: p.Name, version: p.Version, sha256: p.SHA256, purl: debURL(p, distro),
		source: cmp.Or(p.Source, p.Name), sourceVersion: cmp.Or(p.SourceVersion, p.Version),
	}
}

// notInID matches what SPDX does not allow in an identifier.
var notInID = regexp.MustCompile(`[^A-Za-z0-9.]+`)

// add puts an element in parent, and returns the bill's one copy of it.
func (b *Bill) add(parent *element, e element) *element {
	// Trivy knows an SPDX element's kind by these words.
	prefix := "Package"
	if e.kind == systemKind {
		prefix = "OperatingSystem"
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d\x00%s\x00%s\x00%s\x00%s", e.kind, e.name, e.version, e.purl, e.path))
	e.id = fmt.Sprintf("%s-%s-%x", prefix, notInID.ReplaceAllString(e.name, "-"), sum[:8])
	if b.byID[e.id] == nil {
		b.byID[e.id], b.elements = &e, append(b.elements, &e)
	}
	if parent != nil && !slices.Contains(parent.contains, e.id) {
		parent.contains = append(parent.contains, e.id)
	}
	return b.byID[e.id]
}

func marshal(document any) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false) // package URLs have ampersands
	enc.SetIndent("", "  ")
	if err := enc.Encode(document); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
