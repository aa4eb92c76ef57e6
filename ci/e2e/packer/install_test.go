//go:build e2e && slow

package packer

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestProvisionerMakesANodeOfPlainDebian(t *testing.T) {
	p := newProject(t)
	image := p.withRecipe(harness.Stock(t, "minimal") + "formats: [raw, bundle]\nimages: [" + harness.Busybox + "]\n")
	const file = "out/minimal" + bundle.Suffix
	p.template(`formats = ["bundle"]`, `provisioner "shell" { inline = ["true"] }`)
	mentions(t, p.fails("build", "."), "a bundle cannot hold what provisioners change")
	p.template(`formats = ["bundle"]`, `post-processor "manifest" {}`)
	p.succeeds("build", ".")
	digest := sha256sum(t, filepath.Join(image.Raw, "../..", file))
	equal(t, "the artifact's ID", p.lastBuild().ArtifactID, digest)

	index, _, err := bundle.Head(t.Context(), p.path(file))
	must(t, err)
	harness.ServeDebian(t, index.Packages...)
	port := harness.FreePorts(t, 1)[0]
	root := vm.Disk{Image: harness.PlainDebian(t), Overlay: filepath.Join(t.TempDir(), "root.qcow2")}
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{root}, Forwards: []string{"tcp:127.0.0.1:" + port + "-:22"}})
	testenv.Output(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", p.path("key"))
	g.Sh(t, fmt.Sprintf(`useradd -m admin; echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
		mkdir ~admin/.ssh /mnt/noexec; echo '%s' >~admin/.ssh/authorized_keys; mount -t tmpfs -o noexec none /mnt/noexec`, p.read("key.pub")))
	provisioner := func(settings string) {
		p.write("main.pkr.hcl", fmt.Sprintf(`source "null" "debian" {
			ssh_host             = "127.0.0.1"
			ssh_port             = %s
			ssh_username         = "admin"
			ssh_private_key_file = "key"
			ssh_handshake_attempts = 1000
		}
		build {
			sources = ["source.null.debian"]
			provisioner "nodebake" {
				%s
			}
		}`, port, settings))
	}
	const uploads = "find /var/tmp /mnt/noexec -name 'nodebake*'"
	server := httptest.NewServer(http.FileServer(http.Dir(p.dir)))
	defer server.Close()
	url := strings.Replace(server.URL, "127.0.0.1", vm.HostAddress, 1) + "/" + file

	provisioner(`bundle = "` + file + `"` + "\n" + `remote_folder = "/mnt/noexec"`)
	mentions(t, p.fails("build", "."), "name another with remote_folder")
	provisioner(fmt.Sprintf("urls = [%q]\nsha256 = %q", url, strings.Repeat("0", 64)))
	mentions(t, p.fails("build", "."), "wrong digest", "nodebake-agent install: exit status")
	g.Expect(t, uploads+"; command -v kubelet || true", "")

	provisioner(`bundle = "` + file + `"`)
	mentions(t, p.succeeds("build", "."), "the bundle is installed")
	provisioner(fmt.Sprintf("urls = [%q]\nsha256 = %q", url+"?signature=a&b='c'", digest))
	mentions(t, p.succeeds("build", "."), "installed already")
	g.Expect(t, uploads, "")
	g.PowerOff(t)

	cluster := harness.StartCluster(t)
	g = harness.Boot(t, vm.Config{Disks: []vm.Disk{root}, FwCfg: harness.FwCfg(t, cluster.NodeConfig("n1"))})
	cluster.AwaitReady(t, "n1", g)
	equal(t, "the pod's output", strings.TrimSpace(cluster.RunPod(t, harness.Pod{Node: "n1", Script: "echo cached"})), "cached")
}
