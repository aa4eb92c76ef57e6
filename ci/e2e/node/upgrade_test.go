//go:build e2e && slow

package node_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/testenv"
)

// dpkgComplaints lists what dpkg finds wrong, but for conffiles and the files that an image leaves out.
const dpkgComplaints = `dpkg --audit; apt-get -qq check
	dpkg --verify %s | grep -Ev '^.{9} +c /|^missing +/usr/(share/(doc|man|info|locale|lintian)|lib/udev/hwdb.d)/' || :`

// apt upgrades packages from each stage of the base, and removes one. A sealed root cannot be written, so it is only checked.
func TestUpgradeOnARunningNode(t *testing.T) {
	const name = "upgraded"
	image, cluster := worker(t), harness.StartCluster(t)
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: image.Raw, Size: 20 * gib}}, FwCfg: harness.FwCfg(t, cluster.NodeConfig(name))})
	cluster.AwaitReady(t, name, g)
	g.Sh(t, "nodebake-agent status --wait")
	g.Expect(t, fmt.Sprintf(dpkgComplaints, ""), "")
	if harness.Sealed() {
		return
	}

	served := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(served)))
	defer server.Close()
	var names, versions []string
	for _, p := range image.Manifest.Packages {
		source := cmp.Or(p.Source, p.Name)
		if !slices.Contains([]string{"glibc", "gnutls28", "openssh", "procps"}, source) && !strings.HasPrefix(p.Name, "linux-image-") {
			continue
		}
		found, _ := filepath.Glob(testenv.Path(t, ".tools/cache") + "/*/blobs/" + p.SHA256)
		if len(found) != 1 {
			t.Fatalf("the cache does not have %s", p.Name)
		}
		harness.NewerPackage(t, found[0], filepath.Join(served, p.Name+".deb"), p.Version, "none")
		names, versions = append(names, p.Name), append(versions, harness.NewerVersion(p.Version))
	}
	url, list := strings.Replace(server.URL, "127.0.0.1", vm.HostAddress, 1), strings.Join(names, " ")
	g.Sh(t, fmt.Sprintf("cd /var/tmp; for p in %s; do curl -fsSO %s/$p.deb; done", list, url))
	g.Sh(t, "DEBIAN_FRONTEND=noninteractive apt-get -q install --yes /var/tmp/*.deb socat- --purge")
	g.Expect(t, "for p in "+list+`; do dpkg-query -Wf '${Version}\n' $p; done; ! command -v socat`, strings.Join(versions, "\n"))
	g.Expect(t, fmt.Sprintf(dpkgComplaints, list), "")
	g.Expect(t, "systemctl is-active containerd kubelet", "active\nactive")
	if got := cluster.RunPod(t, harness.Pod{Node: name, Script: "echo still"}); got != "still" {
		t.Errorf("a pod printed %q", got)
	}
}
