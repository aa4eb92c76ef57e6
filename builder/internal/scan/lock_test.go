package scan

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/internal/cache"
	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/manifests"
)

func lockOf(pins ...manifests.LockedPackage) *source.File {
	return source.OfLock("x.lock", &manifests.Lock{Base: manifests.LockedPackages{Packages: pins}})
}

func TestLock(t *testing.T) {
	r := scanOf(t, lockOf(
		manifests.LockedPackage{Name: "dmsetup", Version: "2:1.02-2", Source: "lvm2 (2.03-2)"},
		manifests.LockedPackage{Name: "runc", Version: "1.1-1", Source: "runc", BuiltUsing: "golang-1.24 (= 1.24.4-1), other (= 1)"},
		manifests.LockedPackage{Name: "linux-image-amd64", Version: "6.12.48-1", Source: "linux-signed-amd64 (6.12.48+1)"},
		manifests.LockedPackage{Name: "linux-image-6.12.48", Version: "6.12.48-1", Source: "linux-signed-amd64 (6.12.48+1)", BuiltUsing: "linux (= 6.12.48-1)"},
	), fakeosv.Debian("A", "lvm2", "2.03-3"), fakeosv.Debian("B", "golang-1.24", "1.24.5-1"), fakeosv.Debian("C", "linux", "6.12.48-2"))
	wantFindings(t, r.Findings,
		"B golang-1.24 1.24.4-1>1.24.5-1 [runc]", "C linux 6.12.48-1>6.12.48-2 [linux-image-6.12.48 linux-image-amd64]", "A lvm2 2.03-2>2.03-3 [dmsetup]")
}

func TestALockThatNamesNoSources(t *testing.T) {
	deb, err := os.Open(fakeapt.Package{Name: "dmsetup", Version: "2:1.02-2", Fields: "Source: lvm2 (2.03-2)\n"}.Build(t, t.TempDir()))
	check(t, err)
	defer deb.Close()
	s := newScanner(t, fakeosv.Debian("A", "lvm2", "2.03-3"), fakeosv.Debian("B", "acl", "2.3-2+b1"))
	check(t, s.useCache())
	var blob cache.Blob
	blob, err = s.fetch.Cache.Put(deb)
	check(t, err)
	cached := manifests.LockedPackage{Name: "dmsetup", Version: "2:1.02-2", Repository: "debian", SHA256: blob.SHA256}
	lost := manifests.LockedPackage{
		Name: "libacl1", Version: "2.3-2+b1", Repository: "debian", Path: "pool/main/a/acl/libacl1.deb", SHA256: strings.Repeat("a", 64),
	}
	r, err := s.Scan(t.Context(), lockOf(cached, lost))
	check(t, err)
	wantFindings(t, r.Findings, "B acl 2.3-2>2.3-2+b1 [libacl1]", "A lvm2 2.03-2>2.03-3 [dmsetup]")
	wantNotScanned(t, r.NotScanned, "some sources of libacl1 (")

	// A library that the file may still have is not fixed.
	linked := lost
	linked.Source, linked.BuiltUsing = "acl (2.3-2)", "lvm2 (= 2.03-2)"
	changes, err := s.Compare(t.Context(), lockOf(linked), lockOf(lost))
	check(t, err)
	wantFindings(t, changes.Fixed)

	fixes, err := s.Fixes(t.Context(), lockOf(cached, lost))
	check(t, err)
	if got := fixes(cached); !slices.Equal(got, []string{"DEBIAN-A"}) {
		t.Errorf("the fixes are %v", got)
	}
}

func TestTheFirstReleasesFiles(t *testing.T) {
	for _, name := range []string{"recipe.lock", "manifest.json"} {
		r := scanOf(t, open(t, "../../../manifests/testdata/v1/"+name), fakeosv.Debian("A", "linux", "99"))
		if len(r.Findings) != 1 || !r.Findings[0].Kernel {
			t.Errorf("%s: %+v", name, r)
		}
	}
}
