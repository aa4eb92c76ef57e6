package scan

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/builder/internal/source/sourcetest"
	"github.com/nodebake/nodebake/internal/cache"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newScanner(t *testing.T, records ...fakeosv.Record) *Scanner {
	o := fetch.Options{Offline: true, Log: slog.New(slog.DiscardHandler)}
	s := NewScanner([]string{fakeosv.Dir(t, records...)}, o, func() (*cache.Cache, error) { return cache.Open(t.TempDir()) })
	t.Cleanup(s.Close)
	return s
}

func open(t *testing.T, path string) *source.File {
	f, err := source.Open(t.Context(), path)
	check(t, err)
	t.Cleanup(f.Close)
	return f
}

func manifestOf(t *testing.T, packages ...manifests.Package) *source.File {
	m := sourcetest.Manifest()
	m.Packages = packages
	return open(t, sourcetest.SaveManifest(t, m))
}

func scanOf(t *testing.T, file *source.File, records ...fakeosv.Record) *Report {
	t.Helper()
	r, err := newScanner(t, records...).Scan(t.Context(), file)
	check(t, err)
	return r
}

// wantFindings compares findings with lines of "ID PACKAGE VERSION>FIXED [PLACES]".
func wantFindings(t *testing.T, findings []Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprintf("%s %s %s>%s %v", strings.TrimPrefix(f.ID, "DEBIAN-"), f.Package, f.Version, f.Fixed, f.In))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantNotScanned(t *testing.T, phrases []string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(phrases, "\n"), part) {
			t.Errorf("%q is not in %q", part, phrases)
		}
	}
}

func TestPackagesGoByTheirSourceAndRelease(t *testing.T) {
	m := sourcetest.Manifest()
	m.Packages = []manifests.Package{
		{Name: "libc6", Version: "2.41-12", Source: "glibc"},
		{Name: "libc-bin", Version: "2.41-12", Source: "glibc"},
		{Name: "bash", Version: "5.2-2+b5", SourceVersion: "5.2-2"},
		{Name: "sqv", Version: "1.3-1", BuiltUsing: []manifests.SourcePackage{{Name: "rust-nettle", Version: "7.3-1"}}},
		{Name: "socat", Version: manifests.VersionUnknown, Replaced: []string{"/usr/bin/socat"}},
		// This is how release 0.1.0 recorded a signed kernel.
		{Name: "linux-image-6.12.48-amd64", Version: "6.12.48-1", Source: "linux-signed-amd64", SourceVersion: "6.12.48+1"},
	}
	m.MounterPackages = []manifests.Package{{Name: "dmsetup", Version: "2:1.02-2", Source: "lvm2", SourceVersion: "2.03-2"}}
	r := scanOf(t, open(t, sourcetest.SaveManifest(t, m)),
		fakeosv.Debian("LIBC", "glibc", "2.41-12+deb13u1"), fakeosv.Debian("BINARY", "libc6", "9"), fakeosv.Debian("OLD", "glibc", "2.41-12"),
		fakeosv.Record{ID: "BOOKWORM", Affected: []fakeosv.Affected{fakeosv.Until("Debian:12", "glibc", "")}},
		fakeosv.Debian("REBUILT", "bash", "5.2-2+b1"), fakeosv.Debian("STATIC", "rust-nettle", ""), fakeosv.Debian("SOCAT", "socat", ""),
		fakeosv.Debian("KERNEL", "linux", "6.12.48-2"), fakeosv.Debian("EPOCH", "lvm2", "2.03-3"),
	)
	wantFindings(t, r.Findings,
		"REBUILT bash 5.2-2>5.2-2+b1 [bash]",
		"LIBC glibc 2.41-12>2.41-12+deb13u1 [libc-bin libc6]",
		"KERNEL linux 6.12.48-1>6.12.48-2 [linux-image-6.12.48-amd64]",
		"EPOCH lvm2 2.03-2>2.03-3 [dmsetup]",
		"STATIC rust-nettle 7.3-1> [sqv]",
	)
	wantNotScanned(t, r.NotScanned, "the package socat", "Go binaries")
	if r.Fixable() != 4 || r.Packages != 6 || !r.Findings[2].Kernel || r.Findings[1].Kernel {
		t.Errorf("got %+v", r)
	}
}

func announcement(id, source, fixed string, cves ...string) fakeosv.Record {
	return fakeosv.Record{ID: id, Upstream: cves, Affected: []fakeosv.Affected{fakeosv.Until("Debian:13", source, fixed)}}
}

func TestAnAnnouncementIsNotCountedBesideItsCVEs(t *testing.T) {
	r := scanOf(t, manifestOf(t, manifests.Package{Name: "sudo", Version: "1"}),
		fakeosv.Debian("CVE-1", "sudo", "2"), fakeosv.Debian("CVE-2", "sudo", ""), fakeosv.Debian("CVE-3", "sudo", "0.9"),
		announcement("DSA-1-1", "sudo", "2", "CVE-1", "CVE-2", "CVE-3"), announcement("DSA-2-1", "sudo", "3", "CVE-4"),
	)
	wantFindings(t, r.Findings, "CVE-1 sudo 1>2 [sudo]", "CVE-2 sudo 1>2 [sudo]", "DSA-2-1 sudo 1>3 [sudo]")
	if got := r.Findings[0].Aliases; !slices.Equal(got, []string{"CVE-1", "DSA-1-1"}) {
		t.Errorf("the aliases are %v", got)
	}
}

func TestAnAnnouncementStaysWhileOneOfItsCVEsHasNoRecord(t *testing.T) {
	r := scanOf(t, manifestOf(t, manifests.Package{Name: "sudo", Version: "1"}),
		fakeosv.Debian("CVE-1", "sudo", "2"), announcement("DSA-1-1", "sudo", "2", "CVE-1", "DEBIAN-CVE-1", "CVE-2"),
	)
	ignore := IgnoreFile{entries: []Ignore{{ID: "CVE-1", Expires: "2999-01-01"}}, lines: []int{1}}
	ignore.Apply(r, time.Now(), slog.New(slog.DiscardHandler))
	wantFindings(t, r.Findings, "CVE-1 sudo 1>2 [sudo]", "DSA-1-1 sudo 1>2 [sudo]")
	if r.Fixable() != 1 {
		t.Errorf("with CVE-1 ignored, %d findings count; want the one with CVE-2", r.Fixable())
	}
}

func TestDataAboutSomethingElseIsNoCleanResult(t *testing.T) {
	other := fakeosv.Record{ID: "A", Affected: []fakeosv.Affected{fakeosv.Until("Debian:12", "sudo", "")}}
	_, err := newScanner(t, other).Scan(t.Context(), manifestOf(t, manifests.Package{Name: "sudo", Version: "1"}))
	if !errors.As(err, new(*usage.Error)) || !strings.Contains(err.Error(), "no record for Debian:13") {
		t.Errorf("got %v", err)
	}
}

func TestCompare(t *testing.T) {
	from := manifestOf(t,
		manifests.Package{Name: "sudo", Version: "1"}, manifests.Package{Name: "gone", Version: "1"}, manifests.Package{Name: "socat", Version: "1"},
		manifests.Package{Name: "liba", Version: "1", Source: "twice"}, manifests.Package{Name: "libb", Version: "1", Source: "twice"},
	)
	to := manifestOf(t,
		manifests.Package{Name: "sudo", Version: "2"}, manifests.Package{Name: "added", Version: "1"},
		manifests.Package{Name: "socat", Version: manifests.VersionUnknown, Replaced: []string{"/usr/bin/socat"}},
		manifests.Package{Name: "liba", Version: "2", Source: "twice"}, manifests.Package{Name: "libb", Version: "1", Source: "twice"},
	)
	c, err := newScanner(t,
		fakeosv.Debian("CVE-1", "sudo", "2"), fakeosv.Debian("CVE-2", "sudo", "3"), announcement("DSA-1-1", "sudo", "3", "CVE-1", "CVE-2"),
		fakeosv.Record{ID: "REGRESSION", Affected: []fakeosv.Affected{fakeosv.In("Debian:13", "sudo", "introduced=2")}},
		fakeosv.Debian("GONE", "gone", ""), fakeosv.Debian("ADDED", "added", ""), fakeosv.Debian("HALF", "twice", "2"), fakeosv.Debian("HIDDEN", "socat", "2"),
	).Compare(t.Context(), from, to)
	check(t, err)
	wantFindings(t, c.Fixed, "CVE-1 sudo 1>2 [sudo]", "GONE gone 1> [gone]")
	wantFindings(t, c.New, "ADDED added 1> [added]", "REGRESSION sudo 2> [sudo]")
	wantFindings(t, c.Open, "CVE-2 sudo 2>3 [sudo]", "HALF twice 1>2 [libb]")
	wantNotScanned(t, c.NotScanned, "the package socat")
}

func TestWhatTheSecondFileCannotShowIsNotFixed(t *testing.T) {
	libc := manifests.Package{Name: "libc6", Version: "2", Source: "glibc"}
	sqv, vendor := manifests.Package{Name: "sqv", Version: "1"}, manifests.Package{Name: "local-deb", Version: "1"}
	linked := sqv
	linked.BuiltUsing = []manifests.SourcePackage{{Name: "rust-nettle", Version: "1"}}
	from := manifestOf(t, manifests.Package{Name: "libc6", Version: "1", Source: "glibc"}, linked, vendor)
	s := newScanner(t, fakeosv.Debian("LIBC", "glibc", "2"), fakeosv.Debian("STATIC", "rust-nettle", "2"), fakeosv.Debian("LOCAL", "local-deb", "2"))

	first, ofBundle := sourcetest.Manifest(), sourcetest.Manifest()
	first.Nodebake, first.Packages = "0.1.0", []manifests.Package{libc, sqv}
	ofBundle.Distro, ofBundle.Release, ofBundle.MounterPackages = "", "", []manifests.Package{libc}
	const fixedLibc = "LIBC glibc 1>2 [libc6]"
	for name, c := range map[string]struct {
		to    *source.File
		fixed []string
	}{
		"release 0.1.0": {open(t, sourcetest.SaveManifest(t, first)), []string{fixedLibc, "LOCAL local-deb 1>2 [local-deb]"}},
		"a bundle":      {open(t, sourcetest.SaveManifest(t, ofBundle)), nil},
		"a lock":        {lockOf(manifests.LockedPackage{Name: "libc6", Version: "2", Source: "glibc"}), []string{fixedLibc}},
	} {
		t.Run(name, func(t *testing.T) {
			changes, err := s.Compare(t.Context(), from, c.to)
			check(t, err)
			wantFindings(t, changes.Fixed, c.fixed...)
		})
	}
}

func TestAFileWithNothingToScanIsNoCleanResult(t *testing.T) {
	m := sourcetest.Manifest()
	m.Distro, m.Release = "", ""
	_, err := newScanner(t, fakeosv.Debian("A", "sudo", "2")).Scan(t.Context(), open(t, sourcetest.SaveManifest(t, m)))
	if !errors.As(err, new(*usage.Error)) {
		t.Errorf("got %v", err)
	}
}
