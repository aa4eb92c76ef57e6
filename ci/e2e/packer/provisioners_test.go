//go:build e2e && slow

package packer

import (
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

func TestProvisionedImageBoots(t *testing.T) {
	p := newProject(t)
	p.withRecipe(harness.Stock(t, "minimal") + "run: [{script: 'echo recipe >/etc/order'}]\n")
	harness.ServeDebian(t, "tree")
	template, err := os.ReadFile("testdata/provisioners.pkr.hcl")
	must(t, err)
	p.write("main.pkr.hcl", string(template))
	p.write("tool", "#!/bin/sh\necho the tool ran\n")
	must(t, os.Chmod(p.path("tool"), 0o775))
	p.write("conf/a", "a\n")
	p.write("conf/sub dir/b", "b\n")
	must(t, os.Symlink("a", p.path("conf/link")))
	for _, name := range []string{"by-script", "by-template"} {
		p.write("root/lib/systemd/system/"+name+".service",
			"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/usr/local/bin/tool\n[Install]\nWantedBy=multi-user.target\n")
	}

	out := p.succeeds("build", "-var", "greeting=hello", ".")
	mentions(t, out, "to standard error", "digest ERR_Digest_IS_KNOWN_ONLY_TO_POST_PROCESSORS")
	equal(t, "the downloads", p.files("got"), "[directory/conf/a directory/conf/link directory/conf/sub dir/b order pattern/by-script.service pattern/by-template.service]")
	equal(t, "the downloaded file", p.read("got/order"), "recipe\npacker hello "+harness.Kubernetes+"\n")
	equal(t, "a file of the downloaded directory", p.read("got/directory/conf/sub dir/b"), "b\n")
	manifest, err := manifests.ParseManifest([]byte(p.read("out/custom.manifest.json")))
	must(t, err)
	var layers []string
	for _, l := range manifest.Layers {
		layers = append(layers, l.Name)
	}
	mentions(t, strings.Join(layers, " "), "run[0] provision units cleanup")
	mentions(t, p.read("out/custom.manifest.json"), `"name": "tree"`)
	if r := harness.Nodebake(t, p.dir, "verify", "out/custom.raw"); r.ExitCode != 0 {
		t.Errorf("verify: %v", r)
	}

	cluster := harness.StartCluster(t)
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: p.path("out/custom.raw"), Size: 10 << 30}}, FwCfg: harness.FwCfg(t, cluster.NodeConfig("n1"))})
	cluster.AwaitReady(t, "n1", g)
	g.Expect(t, "cat /etc/order /opt/conf/link '/opt/flat/sub dir/b' /etc/served", "recipe\npacker hello "+harness.Kubernetes+"\na\nb\nfrom the background")
	g.Expect(t, "stat -c '%a %U %F' /usr/local/bin/tool /opt/conf/link /lib /home/ops/made",
		"755 root regular file\n644 root regular file\n777 root symbolic link\n664 ops regular empty file")
	g.Expect(t, "systemctl is-active by-script by-template; tree -d --noreport /opt/flat | wc -l; grep -o packer=1 /proc/cmdline", "active\nactive\n2\npacker=1")
	g.Expect(t, "ls -d /tmp/staged /tmp/script_* /var/log/setup /etc/issue.net /etc/sudoers.d/*build* /usr/local/sbin/systemctl /var/lib/apt/lists/*_* 2>/dev/null || true", "")
}

func TestProvisionersAreCheckedLikeScripts(t *testing.T) {
	p := newProject(t)
	image := p.withRecipe(harness.Stock(t, "minimal"))
	for step, want := range map[string]string{
		`provisioner "shell" { inline = ["mkdir -p /var/lib/containerd; touch /var/lib/containerd/x"] }`:    "is in containerd's store",
		`provisioner "shell" { inline = ["rm /usr/bin/kubelet"] }`:                                          "/usr/bin/kubelet must lead to",
		"provisioner \"file\" {\ncontent = \"x\"\ndestination = \"/absent/x\"\n}":                           "/absent/x: No such file or directory",
		"provisioner \"file\" {\nsource = \"/absent/\"\ndestination = \"got\"\ndirection = \"download\"\n}": "No such file or directory",
	} {
		p.template("", step)
		mentions(t, p.fails("build", "."), want)
	}

	// Packer does not end a command that has timed out, so the next runs beside it.
	p.template("", `provisioner "shell" { inline = ["true"] }
		provisioner "shell" {
			inline  = ["sleep 10000"]
			timeout = "3s"
		}
		error-cleanup-provisioner "shell" { inline = ["echo cleaned up"] }`)
	mentions(t, p.fails("build", "."), "after a timeout", "cleaned up")

	// What is sealed away is no change.
	p.template("offline = true", `provisioner "shell" { inline = ["touch /tmp/x /var/log/x", "echo name >/etc/hostname", "test \"$(ip -o link | wc -l)\" = 1"] }`)
	p.succeeds("build", ".")
	testenv.Output(t, "cmp", image.Raw, p.path("out/minimal.raw"))
}
