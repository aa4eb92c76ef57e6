//go:build e2e && slow

package sealed_test

import (
	"context"
	"debug/elf"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
)

// tamper is what root might leave on the state partition to take over the next boot. Each part alone would make /run/taken.
const tamper = `
	mkdir -p /var/evil /etc/systemd/system/{containerd.service.d,service.d} /etc/systemd/system.control /etc/systemd/system.conf.d /etc/tmpfiles.d
	printf '#!/bin/sh\ntouch /run/taken\n' >/var/evil/kubelet
	chmod +x /var/evil/kubelet
	unit='[Service]\nExecStart=/var/evil/kubelet\n'
	printf "$unit" | tee /etc/systemd/system/kubelet.service /etc/systemd/system.control/nodebake-agent.service /var/evil/containerd.service >/dev/null
	printf '[Service]\nExecStartPre=/var/evil/kubelet\n' | tee /etc/systemd/system/{containerd.service.d,service.d}/evil.conf >/dev/null
	cp /var/evil/kubelet /etc/systemd/system-generators/evil
	cp /var/evil/kubelet /etc/rc.local
	printf '[Manager]\nManagerEnvironment=SYSTEMD_UNIT_PATH=/var/evil:\n' >/etc/systemd/system.conf.d/evil.conf
	echo 'f /run/taken' >/etc/tmpfiles.d/evil.conf
	echo '/var/evil/kubelet /usr/bin/containerd none bind' >>/etc/fstab
	ln -sfn /var/evil /etc/nodebake/kubernetes
	rm -r /etc/systemd/system/multi-user.target.wants
	echo LD_PRELOAD=/var/evil/library.so >/etc/default/kubelet`

func TestNodeUnderSecureBoot(t *testing.T) {
	const node, diskSize = "n1", 20 << 30
	k := harness.Keygen(t)
	image := harness.Build(t, strings.Replace(signedRecipe(t, k), "# writable: [", "writable: [", 1))
	cluster := harness.StartCluster(t)
	config := vm.Config{
		Disks:      []vm.Disk{{Image: image.Raw, Size: diskSize, Overlay: filepath.Join(t.TempDir(), "disk.qcow2")}},
		FwCfg:      harness.FwCfg(t, cluster.NodeConfig(node)),
		SecureBoot: k.Certificate(t),
	}
	boot := func(t *testing.T) *harness.Guest {
		g := harness.Boot(t, config)
		cluster.AwaitReady(t, node, g)
		if got := cluster.RunPod(t, harness.Pod{Node: node, Script: "echo cached"}); got != "cached" {
			t.Errorf("the pod printed %q", got)
		}
		g.Expect(t, "systemctl is-system-running --wait || systemctl --failed", "running")
		g.ExpectSealed(t)
		g.Sh(t, "nodebake-agent status --wait")
		return g
	}
	const writable = "/etc /home /root /mnt /var/lib /opt/cni/bin /usr/libexec/kubernetes /opt/local-path-provisioner"
	const identity = "cat /etc/machine-id /etc/hostname /etc/ssh/ssh_host_*.pub"
	var first string

	t.Run("first boot", func(t *testing.T) {
		g := boot(t)
		for _, p := range []string{"/usr/new", "/usr/bin/kubelet", "/usr/local/bin/containerd", "/usr/lib/systemd/system/kubelet.service", "/opt/containerd/bin/runc", "/new"} {
			if r := g.Try(t, "touch "+p); !strings.Contains(r.Output, "Read-only file system") {
				t.Errorf("touch %s: %+v", p, r)
			}
		}
		if r := g.Try(t, "mount -o remount,rw / && touch /usr/new"); r.ExitCode == 0 {
			t.Error("the root can be mounted for writing")
		}
		if size, _ := strconv.ParseInt(g.Sh(t, "echo $(($(stat -f -c '%b * %S' /var)))"), 10, 64); size < diskSize/10*9 {
			t.Errorf("/var has %d bytes of the disk's %d", size, diskSize)
		}
		g.Expect(t, "stat -c %a /root /etc /home | xargs", "700 755 755")
		g.Expect(t, "nodebake-agent check >/tmp/drift || cat /tmp/drift", "")
		first = g.Sh(t, identity)
		// As a CNI's DaemonSet does.
		g.Sh(t, "cp /usr/bin/true /opt/cni/bin/vlan; for dir in "+writable+"; do echo kept >$dir/mark; done")
		g.Sh(t, tamper)
		g.PowerOff(t)
	})
	if first == "" {
		t.FailNow()
	}

	t.Run("after tampering and a reboot", func(t *testing.T) {
		config.Disks[0].Bus = vm.NVMe
		g := boot(t)
		g.Expect(t, identity, first)
		g.Expect(t, "cmp /usr/bin/true /opt/cni/bin/vlan; for dir in "+writable+"; do cat $dir/mark; done | uniq", "kept")
		g.Sh(t, "test ! -e /run/taken")
		g.Expect(t, `systemctl show --value -p FragmentPath -p DropInPaths kubelet containerd nodebake-agent | xargs -n1 | cut -d/ -f2 | uniq`, "usr")
		g.Expect(t, `pid=$(systemctl show --value -p MainPID kubelet); readlink /proc/$pid/exe; grep -c LD_PRELOAD /proc/$pid/environ || true`,
			paths.KubernetesDir+"/"+harness.Kubernetes+"/kubelet\n0")
		g.Sh(t, "grep evil /var/discarded/etc/fstab /var/discarded/etc/systemd/system/kubelet.service")
		g.Expect(t, "journalctl --dmesg --boot --grep 'EXT4-fs.*(recovery|error)' --quiet || true", "")
	})
}

func TestChangedKubeletNeverRuns(t *testing.T) {
	k := harness.Keygen(t)
	image := harness.Build(t, signedRecipe(t, k))
	// The byte is in the block of kubelet's first instruction.
	kubelet, root := paths.KubernetesDir+"/"+harness.Kubernetes+"/kubelet", partitions(t, image.Raw)["root"]
	debugfs := func(request string) string {
		return strings.TrimSpace(testenv.Output(t, "debugfs", "-R", request, fmt.Sprint(image.Raw, "?offset=", root.start)))
	}
	copied := t.TempDir() + "/kubelet"
	debugfs("dump " + kubelet + " " + copied)
	program := must(elf.Open(copied))(t)
	defer program.Close()
	text := program.Section(".text")
	block := must(strconv.ParseInt(debugfs(fmt.Sprint("bmap ", kubelet, " ", (program.Entry-text.Addr+text.Offset)/4096)), 10, 64))(t)

	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: changed(t, image.Raw, root.start+block*4096+4095)}}, SecureBoot: k.Certificate(t)})
	g.Expect(t, "kubectl version --client | sed -n 1p", "Client Version: v"+harness.Kubernetes)
	const killedByBusError = 128 + 7
	if r := g.Try(t, "kubelet --version"); r.ExitCode != killedByBusError {
		t.Errorf("kubelet --version: %+v", r)
	}
	if r := g.Try(t, "cat "+kubelet+" >/dev/null"); !strings.Contains(r.Output, "Input/output error") {
		t.Errorf("reading kubelet: %+v", r)
	}
	g.Sh(t, fmt.Sprintf("dmesg | grep 'verity.*data block %d is corrupted'", block))
}

func TestFirmwareRefusesOtherUKIs(t *testing.T) {
	k := harness.Keygen(t)
	signed := harness.Build(t, signedRecipe(t, k)).Raw
	_, rootHash := extractUKI(t, signed)
	at, _, _ := strings.Cut(testenv.Output(t, "grep", "--max-count=1", "--only-matching", "--byte-offset", "--text", rootHash, partitions(t, signed)["esp"].extract(t, signed)), ":")
	for name, raw := range map[string]string{
		"another root hash": changed(t, signed, partitions(t, signed)["esp"].start+must(strconv.ParseInt(at, 10, 64))(t)),
		"no signature":      harness.Build(t, unsignedRecipe(t)).Raw,
		"another key":       harness.Build(t, signedRecipe(t, harness.Keygen(t))).Raw,
	} {
		t.Run(name, func(t *testing.T) {
			g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: raw}}, SecureBoot: k.Certificate(t)})
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			if _, err := g.Run(ctx, "true"); err == nil || !strings.Contains(err.Error(), "Secure Boot refused") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestVerifyBoot(t *testing.T) {
	r := harness.Nodebake(t, t.TempDir(), "verify", "--boot", harness.Build(t, signedRecipe(t, harness.Keygen(t))).Raw)
	t.Log("\n" + r.Stdout)
	if r.ExitCode != 0 || !strings.Contains(r.Stdout, "with Secure Boot") {
		t.Error(r)
	}
}
