//go:build e2e && slow && linux

package build

import (
	"fmt"
	"testing"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
)

func TestAFixThatTheRecipeRulesOutDoesNotStopTheOthers(t *testing.T) {
	generation := func(v string) []fakeapt.Package {
		return []fakeapt.Package{
			{Name: "held", Version: v, Fields: "Depends: libheld (= " + v + ")"}, {Name: "libheld", Version: v, Fields: "Source: held"},
			{Name: "app", Version: v, Fields: "Depends: libapp (= " + v + ")"}, {Name: "libapp", Version: v, Fields: "Source: app"},
			{Name: "plugin", Version: v, Fields: "Depends: held (>= " + v + ")"},
			{Name: "linux-image-test", Version: v, Fields: "Source: linux"}, {Name: "linux-headers-test", Version: v, Fields: "Source: linux"},
		}
	}
	r := fakeapt.NewRepository(t, generation("1")...)
	p := newProject(t, withBase(`security: false, kernel: "linux-image-test=1", packages: [app, "held=1", plugin, linux-headers-test], `+repositoryAt(r.URL)))
	p.write("vendor.asc", string(r.Key))
	p.sh("nodebake lock")
	r.Publish(t, generation("2")...)
	advisories := fakeosv.Dir(t,
		fakeosv.Debian("CVE-1", "app", "2"), fakeosv.Debian("CVE-2", "held", "2"), fakeosv.Debian("CVE-3", "plugin", "2"), fakeosv.Debian("CVE-4", "linux", "2"),
	)

	p.wantLockChanges(fmt.Sprintf("--update --advisories %q >notes 2>warnings", advisories), "-app=1 -libapp=1 +app=2 +libapp=2")
	wantAll(t, p.read("notes"), "Advisories: 1 fixed, 0 new, 3 still open.")
	wantAll(t, p.read("warnings"), "libheld (base), linux-headers-test (base), plugin (base)")
}
