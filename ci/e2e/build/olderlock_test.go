//go:build e2e && slow && linux

package build

import (
	"strings"
	"testing"

	"github.com/nodebake/nodebake/manifests"
)

func TestANodeWorksWithoutABuiltInThatItsLockLacks(t *testing.T) {
	p := newProject(t, stock)
	p.sh("nodebake lock")
	p.dropPin("socat")
	wantAll(t, p.sh("nodebake build --locked 2>&1"), "goes without: socat")
	if list := (disk{t, p.path("out/node.raw")}).cat(manifests.InstallCompletePath); !strings.Contains(list, " sudo ") || strings.Contains(list, " socat ") {
		t.Errorf("the image is not as pinned:\n%s", list)
	}
	p.sh("ip link set lo up; nodebake verify --boot out/node.raw", unshare("--net")...)
}
