//go:build e2e && slow && linux

package build

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/github/go-spdx/v2/spdxexp"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestLicensesOfAnImage(t *testing.T) {
	p := newProject(t, stock+"mounter: true\n")
	p.sh("nodebake build --cyclonedx; mkdir system mounter")
	d := disk{t, p.path("out/node.raw")}
	d.debugfs(`rdump /usr/share/doc "` + p.path("system") + `"`)
	d.debugfs("rdump " + paths.MounterRoot + `/usr/share/doc "` + p.path("mounter") + `"`)
	// The mounter's root lacks the links among the documents, so the system's have the say.
	p.sh(`for dir in mounter/doc/*; do test -e "system/doc/${dir##*/}" || mv "$dir" system/doc; done`)
	checkLicenses(p, "system/doc")
}

// The host has many more copyright files than an image. Each goes into a package of a bundle.
func TestLicensesOfTheHostsPackages(t *testing.T) {
	p := newProject(t, "")
	files, err := filepath.Glob("/usr/share/doc/*/copyright")
	must(t, err)
	var debs []string
	seen := map[string]bool{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil || seen[string(text)] { // A link may dangle.
			continue
		}
		seen[string(text)] = true
		name := "copy-of-" + strings.ToLower(filepath.Base(filepath.Dir(file)))
		copyright := "usr/share/doc/" + name + "/copyright"
		p.write(copyright, string(text))
		debs = append(debs, filepath.Base(fakeapt.Package{Name: name, Version: "1", Files: map[string]string{copyright: string(text)}}.Build(t, p.dir)))
	}
	p.write("nodebake.yaml", strings.Replace(stock, "base: {}", "base: {packages: ["+strings.Join(debs, ", ")+"]}", 1))
	p.sh("nodebake build --cyclonedx --format bundle")
	checkLicenses(p, "usr/share/doc")
}

// checkLicenses compares the names in the SBOMs with those that python-debian reads in a directory of documents.
func checkLicenses(p project, docs string) {
	t := p.t
	var theirs map[string][]string
	script := testenv.Path(t, "ci/e2e/build/testdata/licenses.py")
	must(t, json.Unmarshal([]byte(testenv.Output(t, "/usr/bin/python3", script, p.path(docs))), &theirs))
	spdx, cycloneDX := readSPDX(t, p.read("out/node.spdx.json")), readCycloneDX(t, p.read("out/node.cdx.json"))
	var all, compared, licensed, onlyListed int
	for id, item := range spdx.items {
		if !strings.HasPrefix(item.purl, "pkg:deb/") || strings.Contains(item.purl, "arch=source") {
			continue
		}
		all++
		if other := cycloneDX.items[id].license; other != item.license {
			t.Errorf("%s has %q in SPDX and %q in CycloneDX", item.name, item.license, other)
		}
		if item.license != "" {
			licensed++
			if valid, _ := spdxexp.ValidateLicenses([]string{item.license}); !valid {
				t.Errorf("%s: %q is not an SPDX expression", item.name, item.license)
			}
			if !licenseRef.MatchString(item.license) {
				onlyListed++
			}
		}
		ours := licenseRef.ReplaceAllStringFunc(item.license, func(ref string) string {
			if text := spdx.custom[ref].text; text == "" || text != cycloneDX.custom[ref].text {
				t.Errorf("%s: %s lacks its text in one of the formats", item.name, ref)
			}
			return spdx.custom[ref].name
		})
		synopses, hasFile := theirs[item.name]
		if !hasFile { // Only the mounter has it, and there it was a link.
			continue
		}
		compared++
		if got, want := shortNames(ours), shortNames(synopses...); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, and python-debian reads %q", item.name, got, want)
		}
	}
	t.Logf("%d of %d packages have licenses, %d of them with no LicenseRef; %d were compared", licensed, all, onlyListed, compared)
	if licensed <= all/2 || compared <= all*9/10 {
		t.Error("too few packages have licenses, or were compared")
	}
}

var (
	licenseRef   = regexp.MustCompile(`LicenseRef-[\w.-]+`)
	betweenNames = regexp.MustCompile(` (and|or) |[,()]`)
	// sameSpelling removes the differences between SPDX's names and Debian's.
	sameSpelling = strings.NewReplacer("-or-later", "+", "-only", "", ".0", "", "expat", "mit", "cc0-1.0", "cc0", "zope", "zpl",
		"-no-invariants", "", "-niv", "")
)

// shortNames returns the set of licenses in some expressions. It notes an exception, but not which.
func shortNames(expressions ...string) (names []string) {
	for _, term := range betweenNames.Split(strings.ToLower(strings.Join(expressions, ",")), -1) {
		name, _, hasException := strings.Cut(strings.Join(strings.Fields(term), " "), " with ")
		if name = sameSpelling.Replace(name); hasException {
			name += " with an exception"
		}
		if name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
