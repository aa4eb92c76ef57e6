//go:build e2e && linux

package build

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	slsa "github.com/in-toto/attestation/go/predicates/provenance/v1"
	intoto "github.com/in-toto/attestation/go/v1"
	"github.com/package-url/packageurl-go"
	"github.com/santhosh-tekuri/jsonschema/v6"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdxlib"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

// records are the flags for every optional output.
const records = " --cyclonedx --provenance --checksums"

// moduleDir fetches a Go module unless that was done before, and returns its directory.
func moduleDir(t *testing.T, module string) string {
	var found struct{ Dir string }
	must(t, json.Unmarshal([]byte(testenv.Output(t, "go", "mod", "download", "-json", module)), &found))
	return found.Dir
}

// spdxSchema is SPDX's own, of which Syft's module has a copy.
func spdxSchema(t *testing.T) *jsonschema.Schema {
	return compileSchema(t, moduleDir(t, "github.com/anchore/syft@v1.57.2")+"/schema/spdx-json/spdx-schema-2.3.json")
}

func cycloneDXSchema(t *testing.T) *jsonschema.Schema {
	dir := moduleDir(t, "github.com/CycloneDX/cyclonedx-go") + "/schema/"
	return compileSchema(t, dir+"bom-1.6.schema.json", dir+"spdx.schema.json", dir+"jsf-0.82.schemax.json")
}

// compileSchema takes a schema and those that it refers to. It fetches none.
func compileSchema(t *testing.T, files ...string) *jsonschema.Schema {
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	var ids []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		var document map[string]any
		must(t, json.Unmarshal(text, &document))
		ids = append(ids, document["$id"].(string))
		must(t, c.AddResource(ids[len(ids)-1], document))
	}
	schema, err := c.Compile(ids[0])
	must(t, err)
	return schema
}

func checkSchema(t *testing.T, schema *jsonschema.Schema, text string) {
	t.Helper()
	var document map[string]any
	must(t, json.Unmarshal([]byte(text), &document))
	must(t, schema.Validate(document))
	document["unknown"] = true
	if schema.Validate(document) == nil {
		t.Errorf("%s accepts anything", schema.ID)
	}
}

// bill is what both formats say.
type bill struct {
	items map[string]billItem
	// contains has the items in each item.
	contains map[string][]string
	// custom defines each LicenseRef.
	custom map[string]customLicense
}

type customLicense struct{ name, text string }

type billItem struct{ name, version, purl, path, sha256, source, license string }

func readSPDX(t *testing.T, text string) bill {
	checkSchema(t, spdxSchema(t), text)
	doc, err := spdxjson.Read(strings.NewReader(text))
	must(t, err)
	must(t, spdxlib.ValidateDocument(doc))
	if doc.Packages[0].PackageSupplier == nil {
		t.Error("the subject has no supplier, without which Syft crashes")
	}
	b := bill{map[string]billItem{}, map[string][]string{}, map[string]customLicense{}}
	for _, p := range doc.Packages {
		item := billItem{name: p.PackageName, version: p.PackageVersion, path: p.PackageFileName, source: strings.TrimPrefix(p.PackageSourceInfo, "built package from: ")}
		if len(p.PackageExternalReferences) > 0 {
			item.purl = p.PackageExternalReferences[0].Locator
		}
		for _, c := range p.PackageChecksums {
			item.sha256 = c.Value
		}
		if p.PackageLicenseDeclared != "NOASSERTION" {
			item.license = p.PackageLicenseDeclared
		}
		b.items[string(p.PackageSPDXIdentifier)] = item
	}
	for _, l := range doc.OtherLicenses {
		b.custom[l.LicenseIdentifier] = customLicense{l.LicenseName, l.ExtractedText}
	}
	for _, r := range doc.Relationships {
		b.contains[string(r.RefA.ElementRefID)] = append(b.contains[string(r.RefA.ElementRefID)], string(r.RefB.ElementRefID))
	}
	return b
}

func readCycloneDX(t *testing.T, text string) bill {
	checkSchema(t, cycloneDXSchema(t), text)
	var doc cdx.BOM
	must(t, cdx.NewBOMDecoder(strings.NewReader(text), cdx.BOMFileFormatJSON).Decode(&doc))
	b := bill{map[string]billItem{}, map[string][]string{}, map[string]customLicense{}}
	for _, c := range *doc.Components {
		item := billItem{name: c.Name, version: c.Version, purl: c.PackageURL, source: c.Name + " " + c.Version}
		if c.Properties != nil {
			item.source = (*c.Properties)[0].Value + " " + (*c.Properties)[1].Value
		}
		if c.Hashes != nil {
			item.sha256 = (*c.Hashes)[0].Value
		}
		if c.Evidence != nil && c.Evidence.Occurrences != nil {
			item.path = (*c.Evidence.Occurrences)[0].Location
		}
		if c.Licenses != nil {
			item.license = (*c.Licenses)[0].Expression
		}
		if c.Evidence != nil && c.Evidence.Licenses != nil {
			for _, l := range *c.Evidence.Licenses {
				b.custom[l.License.Name] = customLicense{text: l.License.Text.Content}
			}
		}
		b.items[c.BOMRef] = item
	}
	for _, d := range *doc.Dependencies {
		b.contains[d.Ref] = *d.Dependencies
	}
	return b
}

// inside returns the items in the one of a name.
func (b bill) inside(name string) (all []billItem) {
	for id, item := range b.items {
		for _, child := range b.contains[id] {
			if item.name == name {
				all = append(all, b.items[child])
			}
		}
	}
	return all
}

func (i billItem) url(t *testing.T) packageurl.PackageURL {
	purl, err := packageurl.FromString(i.purl)
	must(t, err)
	return purl
}

// debs has a line for each, as dpkgPackages does.
func debs(t *testing.T, items []billItem) (lines []string) {
	for _, item := range items {
		if !strings.HasPrefix(item.purl, "pkg:deb/") || strings.Contains(item.purl, "arch=source") {
			continue
		}
		purl := item.url(t)
		q := purl.Qualifiers.Map()
		name, version, _ := strings.Cut(q["upstream"], "@")
		if source := cmp.Or(name, item.name) + " " + cmp.Or(version, item.version); source != item.source || q["distro"] != "debian-13" || purl.Name != item.name || purl.Version != item.version {
			t.Errorf("the package URL disagrees with the rest: %+v", item)
		}
		lines = append(lines, strings.Join([]string{item.name, item.version, q["arch"], item.source}, " "))
	}
	return lines
}

// dpkgPackages asks the host's dpkg-query about a database in the image.
func (d disk) dpkgPackages(root string) []string {
	dir := project{d.t, d.t.TempDir()}
	dir.write("status", d.cat(root+"/var/lib/dpkg/status"))
	// The signed kernel's source is in Built-Using.
	return strings.Split(dir.sh(`dpkg-query --admindir=. --show --showformat='${Package} ${Version} ${Architecture} ${source:Package} ${source:Version}|${Built-Using}\n' |
		sed -E 's/linux-signed-.*\|linux \(= (.*)\)/linux \1/; s/\|.*//'`), "\n")
}

// storedImages asks containerd's library for each image's tag and digest.
func (d disk) storedImages() (lines []string) {
	file := filepath.Join(d.t.TempDir(), "meta.db")
	d.debugfs("dump " + imagestore.MetaDB + " " + file)
	db, err := bolt.Open(file, 0, &bolt.Options{ReadOnly: true})
	must(d.t, err)
	defer db.Close()
	images, err := metadata.NewImageStore(metadata.NewDB(db, nil, nil)).List(namespaces.WithNamespace(d.t.Context(), "k8s.io"))
	must(d.t, err)
	for _, image := range images {
		if !strings.Contains(image.Name, "sha256:") { // its other two names
			lines = append(lines, image.Name+" "+image.Target.Digest.String())
		}
	}
	return lines
}

func wantSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	slices.Sort(got)
	slices.Sort(want)
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("%s: got\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// companions come in upstream's archives beside containerd and the plugin bridge. An SBOM lists them by their digests.
var companions = strings.Fields(`containerd-shim-runc-v2 ctr
	bandwidth dhcp dummy firewall host-device host-local ipvlan loopback macvlan portmap ptp sbr static tap tuning vlan vrf`)

func checkSBOMs(p project, d disk) {
	t := p.t
	base, mounter, stored := d.dpkgPackages(""), d.dpkgPackages(paths.MounterRoot), d.storedImages()
	wantAll(t, strings.Join(base, "\n"), "vendor-tool 2.0 all vendor 1:1.9-1", " amd64 glibc ", " amd64 linux 6.")
	agentModules := p.sh(`go version -m "$(command -v nodebake-agent)" | awk '$1 == "dep" { print $2, $3 } NR == 1 { print "stdlib v" substr($2, 3) }'`)
	for format, b := range map[string]bill{"SPDX": readSPDX(t, p.read("out/node.spdx.json")), "CycloneDX": readCycloneDX(t, p.read("out/node.cdx.json"))} {
		wantSame(t, format+": the system", debs(t, b.inside("debian")), base)
		wantSame(t, format+": the mounter", debs(t, b.inside("mounter-root")), mounter)
		var all []billItem
		var images, artifacts, modules []string
		for _, item := range b.items {
			switch all = append(all, item); {
			case strings.HasPrefix(item.purl, "pkg:oci/"):
				purl := item.url(t)
				images = append(images, purl.Qualifiers.Map()["repository_url"]+":"+purl.Qualifiers.Map()["tag"]+" "+purl.Version)
			case strings.HasPrefix(item.purl, "pkg:generic/"):
				artifacts = append(artifacts, item.name)
				if item.name == "tool" { // an archive
					wantAll(t, p.read("nodebake.yaml"), `sha256: "`+item.sha256+`"`)
				} else if format == "SPDX" && item.sha256 != fmt.Sprintf("%x", sha256.Sum256([]byte(d.cat(item.path)))) {
					t.Errorf("%s has another digest than %s", item.path, item.sha256)
				}
			}
		}
		wantSame(t, format+": all packages", debs(t, all), slices.Compact(slices.Sorted(slices.Values(slices.Concat(base, mounter)))))
		wantSame(t, format+": images", images, stored)
		wantSame(t, format+": artifacts", artifacts,
			append(strings.Fields("kubelet kubeadm kubectl mounter nodebake-agent provider tool containerd crictl cni-plugins"), companions...))
		for _, m := range b.inside("nodebake-agent") {
			if m.name != "github.com/nodebake/nodebake" {
				modules = append(modules, m.name+" "+m.url(t).Version)
			}
		}
		wantSame(t, format+": the agent's modules", modules, strings.Split(agentModules, "\n"))
		for _, root := range []string{"debian", "mounter-root"} {
			if !slices.ContainsFunc(b.inside(root), func(i billItem) bool { return i.name == "libc6" && strings.Contains(i.license, "LGPL-2.1-or-later") }) {
				t.Errorf("%s: libc6 in %s lacks its license", format, root)
			}
		}
		wantAll(t, fmt.Sprint(b.inside("runc")), "pkg:deb/debian/golang-1.")
		wantAll(t, fmt.Sprint(b.inside("kubelet")), "pkg:golang/k8s.io/kubernetes@v"+harness.Kubernetes+" ", "pkg:golang/google.golang.org/grpc@v1.")
	}
}

func checkProvenance(p project) {
	t := p.t
	var statement intoto.Statement
	var provenance slsa.Provenance
	must(t, protojson.Unmarshal([]byte(p.read("out/node.provenance.json")), &statement))
	predicate, err := protojson.Marshal(statement.Predicate)
	must(t, err)
	must(t, protojson.Unmarshal(predicate, &provenance))
	must(t, cmp.Or(statement.Validate(), provenance.Validate()))

	sums := strings.Split(p.sh("cd out; openssl dgst -sha256 -r node.* | tr '*' ' '"), "\n")
	wantSame(t, "SHA256SUMS", strings.Split(p.sh("cat out/SHA256SUMS"), "\n"), sums)
	var subjects, dependencies []string
	for _, s := range statement.Subject {
		subjects = append(subjects, s.Digest["sha256"]+"  "+s.Name)
	}
	wantSame(t, "the subjects", subjects, slices.DeleteFunc(sums, func(line string) bool { return strings.HasSuffix(line, ".provenance.json") }))

	for _, d := range provenance.BuildDefinition.ResolvedDependencies {
		dependencies = append(dependencies, d.Digest["sha256"])
	}
	wantSame(t, "the dependencies", dependencies, strings.Fields(p.sh(
		`{ grep -v '"recipe"' nodebake.lock; sha256sum <"$(command -v nodebake-agent)"; } | grep -oE '[0-9a-f]{64}' | sort -u`)))
	wantAll(t, string(predicate), p.sh("sha256sum nodebake.lock | cut -c-64"))

	m, err := manifests.ParseManifest([]byte(p.read("out/node.manifest.json")))
	must(t, err)
	wantAll(t, string(predicate), m.Layers[0].SHA256)
	// The formats' and nodebake's own identifiers are the only addresses, outside the licenses' texts.
	wantSame(t, "the hosts named", strings.Fields(p.sh(`grep -hvE '^ *"(extractedText|content)": ' out/*.json | grep -oE '[a-z]+://[^/"]*' | sort -u`)),
		[]string{"http://cyclonedx.org", "https://github.com", "https://in-toto.io", "https://slsa.dev"})
	p.sh(`if grep -F -e "$PWD" -e "$NODEBAKE_MIRROR" -e 127.0.0.1 out/*.json out/SHA256SUMS >&2; then exit 1; fi`)
}

func TestReplacedBinariesLoseTheirVersions(t *testing.T) {
	const kubectl = paths.KubernetesDir + "/" + harness.Kubernetes + "/kubectl"
	p := newProject(t, stock+`files:
  - {path: /usr/bin/curl, content: "#!/bin/sh", mode: "0755"}
  - {path: /opt/cni/bin/bridge, content: "#!/bin/sh", mode: "0755"}
  - {path: `+kubectl+`, content: "#!/bin/sh", mode: "0755"}
  - {path: /etc/sudoers, content: "", mode: "0440"}
`)
	p.sh("nodebake build")
	m, err := manifests.ParseManifest([]byte(p.read("out/node.manifest.json")))
	must(t, err)
	var unknown, inSBOM []string
	for _, c := range m.Components {
		if c.Version == "unknown" {
			unknown = append(unknown, c.Name)
		}
	}
	for _, pkg := range m.Packages {
		if pkg.Version == "unknown" {
			unknown = append(unknown, pkg.Name)
		}
		if strings.HasPrefix(pkg.Name, "linux-image-6") && pkg.Source != "linux" {
			t.Errorf("the kernel's source is %s", pkg.Source)
		}
	}
	wantSame(t, "without a version in the manifest", unknown, []string{"cni-plugins", "kubectl", "curl"})
	for _, item := range readSPDX(t, p.read("out/node.spdx.json")).items {
		if item.version == "" && !slices.Contains(companions, item.name) {
			inSBOM = append(inSBOM, item.url(t).Type+"/"+item.name)
		}
	}
	// Upstream's bridge is still in /usr/lib/cni, where no node runs it.
	wantSame(t, "without a version in the SBOM", inSBOM, []string{"generic/bridge", "generic/cni-plugins", "generic/kubectl", "generic/curl", "deb/curl"})
}
