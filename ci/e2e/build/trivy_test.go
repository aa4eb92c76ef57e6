//go:build e2e && slow && linux

package build

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/internal/build/apt"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

// toolPath returns a file of a tool that "make setup-all" installs.
func toolPath(t *testing.T, tool, file string) string {
	found, _ := filepath.Glob(filepath.Join(testenv.Path(t, ".tools"), tool+"-*", file))
	if len(found) == 0 {
		t.Fatalf(`%s is missing: run "make setup-all"`, tool)
	}
	return found[0]
}

// scan runs "nodebake scan" with no network, and requires that its exit status agree with its report.
func (p project) scan(file, advisories string) (report builder.ScanReport) {
	p.t.Helper()
	r := p.try(fmt.Sprintf("nodebake scan %s --advisories %q --json", file, advisories), unshare("--net")...)
	if json.Unmarshal([]byte(r.Stdout), &report) != nil || r.ExitCode != min(report.Fixable(), 1) {
		p.t.Fatal(r)
	}
	return report
}

// flaw is a made-up advisory. release is "13" or another, and fixed is empty if there is no fix yet.
type flaw struct{ release, source, fixed string }

// flawsAround makes up advisories for every package of an image, with fixes on each side of its versions.
func flawsAround(m *manifests.Manifest) map[string]flaw {
	flaws := map[string]flaw{}
	add := func(kind string, f flaw) { flaws["CVE-"+kind+"-"+f.source+"-"+f.fixed] = f }
	for _, p := range slices.Concat(m.Packages, m.MounterPackages) {
		// Debian has no advisories for these: the source that holds a kernel's signatures, and nodebake's own empty package.
		if strings.HasPrefix(p.Source, "linux-signed-") || p.Name == apt.PlaceholderPackage {
			continue
		}
		own := manifests.SourcePackage{Name: cmp.Or(p.Source, p.Name), Version: cmp.Or(p.SourceVersion, p.Version)}
		for _, s := range append(p.BuiltUsing, own) {
			add("unfixed", flaw{"13", s.Name, ""})
			add("bookworm", flaw{"12", s.Name, "99:1"})
			add("epoch", flaw{"13", s.Name, "9:0.1-1"})
			add("no-epoch", flaw{"13", s.Name, "99999999-1"})
			if s.Version != manifests.VersionUnknown {
				add("same", flaw{"13", s.Name, s.Version})
				add("tilde", flaw{"13", s.Name, s.Version + "~deb13u1"})
				add("update", flaw{"13", s.Name, s.Version + "+deb13u1"})
				add("final", flaw{"13", s.Name, strings.Split(s.Version, "~deb")[0]})
			}
		}
		if p.SourceVersion != "" { // a binary rebuild, or a binary with a version of its own
			add("binary-version", flaw{"13", own.Name, p.Version})
		}
		add("binary-name", flaw{"13", p.Name, "99:1"})
	}
	return flaws
}

func writeTrivyDB(p project, flaws map[string]flaw) {
	p.write("trivy/db/metadata.json", `{"Version": 2}`)
	db, err := bolt.Open(p.path("trivy/db/trivy.db"), 0o600, nil)
	must(p.t, err)
	defer db.Close()
	must(p.t, db.Update(func(tx *bolt.Tx) error {
		details, err := tx.CreateBucket([]byte("vulnerability"))
		must(p.t, err)
		for id, f := range flaws {
			release, err := tx.CreateBucketIfNotExists([]byte("debian " + f.release))
			must(p.t, err)
			advisories, err := release.CreateBucketIfNotExists([]byte(f.source))
			must(p.t, err)
			must(p.t, advisories.Put([]byte(id), fmt.Appendf(nil, `{"FixedVersion": %q}`, f.fixed)))
			must(p.t, details.Put([]byte(id), []byte(`{"Severity": "HIGH"}`)))
		}
		return nil
	}))
}

// trivy returns the fixed version of each advisory that Trivy finds in an SBOM.
func (p project) trivy(sbom string) map[string]string {
	var report struct {
		Results []struct {
			Vulnerabilities []struct{ VulnerabilityID, FixedVersion string }
		}
	}
	must(p.t, json.Unmarshal([]byte(p.sh(fmt.Sprintf(
		"%q sbom --cache-dir trivy --skip-db-update --offline-scan --disable-telemetry --skip-version-check --format json %s",
		toolPath(p.t, "trivy", "bin/trivy"), sbom), unshare("--net")...)), &report))
	found := map[string]string{}
	for _, result := range report.Results {
		for _, v := range result.Vulnerabilities {
			found[v.VulnerabilityID] = v.FixedVersion
		}
	}
	return found
}

func lines(found map[string]string) (all []string) {
	for _, key := range slices.Sorted(maps.Keys(found)) {
		all = append(all, key+" fixed in "+found[key])
	}
	return all
}

func TestScanFindsWhatTrivyFinds(t *testing.T) {
	p := newProject(t, stock+`runc: {version: distro}
mounter: true
files: [{path: /usr/bin/socat1, content: "#!/bin/sh", mode: "0755"}]`)
	p.sh("nodebake build --cyclonedx")
	m, err := manifests.ParseManifest([]byte(p.read("out/node.manifest.json")))
	must(t, err)
	flaws := flawsAround(m)
	writeTrivyDB(p, flaws)
	var records []fakeosv.Record
	for id, f := range flaws {
		records = append(records, fakeosv.Record{ID: id, Affected: []fakeosv.Affected{fakeosv.Until("Debian:"+f.release, f.source, f.fixed)}})
	}
	p.write("all.zip", string(fakeosv.Zip(t, records...)))
	scan := func(file string) map[string]string {
		found := map[string]string{}
		for _, f := range p.scan(file, "all.zip").Findings {
			found[f.ID] = f.Fixed
		}
		return found
	}

	found := scan("out/node.raw")
	t.Logf("%d of %d advisories affect the image", len(found), len(flaws))
	for _, sbom := range []string{"out/node.spdx.json", "out/node.cdx.json"} {
		wantSame(t, "Trivy on "+sbom, lines(p.trivy(sbom)), lines(found))
	}
	wantSame(t, "the manifest", lines(scan("out/node.manifest.json")), lines(found))
	// Go's library is linked into runc, procps has an epoch, bash is rebuilt, and the recipe has replaced socat.
	for prefix, want := range map[string]bool{
		"CVE-update-linux-6": true, "CVE-update-golang-1": true, "CVE-update-lvm2-": true, "CVE-no-epoch-glibc-": true, "CVE-epoch-procps-": true,
		"CVE-no-epoch-procps-": false, "CVE-binary-name-libc6-": false, "CVE-bookworm-": false, "CVE-tilde-linux-": false, "CVE-unfixed-socat-": false,
	} {
		if got := slices.ContainsFunc(lines(found), func(line string) bool { return strings.HasPrefix(line, prefix) }); got != want {
			t.Errorf("%s…: found is %t", prefix, got)
		}
	}

	// The lock does not know what the recipe replaces. One from release 0.1.0 names no sources.
	p.sh(`sed '/"source":/d; /"builtUsing":/d' nodebake.lock >older.lock`)
	for _, lock := range []string{"nodebake.lock", "older.lock"} {
		locked := scan(lock)
		maps.DeleteFunc(locked, func(id, _ string) bool { return flaws[id].source == "socat" })
		wantSame(t, lock, lines(locked), lines(found))
	}
}
