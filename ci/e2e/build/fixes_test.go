//go:build e2e && linux

package build

import (
	"fmt"
	"testing"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
)

func TestLockMovesOnlyWhatHasAFix(t *testing.T) {
	generation := func(v string) []fakeapt.Package {
		signed := "Source: linux-signed-amd64 (" + v + "+1)\n"
		return []fakeapt.Package{
			{Name: "app", Version: v, Fields: "Depends: libapp (= " + v + ")"}, {Name: "libapp", Version: v, Fields: "Source: app-source"},
			{Name: "bystander", Version: v}, {Name: "unfixed", Version: v}, {Name: "lagging", Version: v}, {Name: "held", Version: v},
			{Name: "rebuilt", Version: v, Fields: "Static-Built-Using: library (= " + v + ")"},
			{Name: "not-rebuilt", Version: v, Fields: "Built-Using: library (= 1)"},
			{Name: "netbase", Version: "9:" + v},
			{Name: "linux-image-test", Version: v, Fields: signed + "Depends: linux-image-" + v + "-test"},
			{Name: "linux-image-" + v + "-test", Version: v, Fields: signed + "Built-Using: linux (= " + v + ")"},
		}
	}
	r := fakeapt.NewRepository(t, generation("1")...)
	const packages = `app, bystander, unfixed, lagging, "held=1", rebuilt, not-rebuilt`
	p := newProject(t, withBase("security: false, kernel: linux-image-test, packages: ["+packages+"], "+repositoryAt(r.URL))+"mounter: true\n")
	p.write("vendor.asc", string(r.Key))
	p.sh("nodebake lock; cp nodebake.lock old.lock")
	r.Publish(t, generation("2")...)
	advisories := fmt.Sprintf(" --advisories %q", fakeosv.Dir(t,
		fakeosv.Debian("CVE-1", "app-source", "2"), fakeosv.Debian("CVE-2", "unfixed", ""), fakeosv.Debian("CVE-3", "lagging", "3"),
		fakeosv.Debian("CVE-4", "held", "2"), fakeosv.Debian("CVE-5", "library", "2"), fakeosv.Debian("CVE-6", "netbase", "9:2"),
		fakeosv.Debian("CVE-7", "linux", "2"),
	))

	p.wantLockChanges("--update --markdown >notes.md"+advisories,
		"-app=1 -libapp=1 -linux-image-1-test=1 -linux-image-test=1 -netbase=9:1 -rebuilt=1 "+
			"+app=2 +libapp=2 +linux-image-2-test=2 +linux-image-test=2 +netbase=9:2 +rebuilt=2 -mounter/netbase=9:1 +mounter/netbase=9:2")
	const summary = "Advisories: 3 fixed, 0 new, 4 still open. A later version would fix 3 more."
	wantAll(t, p.read("notes.md"), summary, "### Advisories fixed", "| `DEBIAN-CVE-5` |  | `library` | `1` | `2` | `not-rebuilt` |")
	wantAll(t, p.sh("nodebake diff old.lock nodebake.lock"+advisories), summary)
}
