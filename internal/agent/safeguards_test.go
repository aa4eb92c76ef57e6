package agent

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

func TestNoResetOfEtcdAfterAReboot(t *testing.T) {
	m := newKubeadmMachine(t, strings.Replace(clusterAPIJoin, "    discovery:", "    controlPlane: {}\n    discovery:", 1))
	_ = m.try("success", "")
	m.write(paths.StaticPodDir+"/etcd.yaml", "")
	m.write("/var/lib/etcd/member/wal", "a voting member's")
	m.boot("boot-2")
	_ = m.try("", "")
	if slices.Contains(m.ran, "reset") {
		t.Errorf("ran %q", m.ran)
	}
}

func TestBlankEtcdDiskAfterKubeadm(t *testing.T) {
	m := newFirstMember(t)
	m.configure(header + m.config(manifests.RoleControlPlaneInit, "etcdDisk: /dev/vdb"))
	m.write(kubeadmBegun, "")
	m.write(kubeadmDone, "")
	m.write("/dev/vdb", "")
	m.write("/sys/class/block/vdb/dev", "254:16")
	for _, name := range []string{"wipefs", "wipefs --no-act", "systemctl stop", "systemctl daemon-reload"} {
		m.programs[name] = func(host.Command) error { return nil }
	}
	for _, name := range []string{"mkfs.ext4", "mkfs.ext4 -q"} {
		m.programs[name] = func(host.Command) error { return errors.New("formatted") }
	}
	m.wantFailure("storage", 170, "is blank")
}

func TestOwnFileOverAFeatures(t *testing.T) {
	const pod = paths.StaticPodDir + "/x.yaml"
	m := newMachine(t)
	manifest, err := manifests.ParseManifest([]byte(m.files.Text(manifests.ManifestPath)))
	must(t, err)
	manifest.Features = []manifests.BakedFeature{{Name: "x", Files: []string{pod}}}
	m.write(manifests.ManifestPath, string(indentJSON(manifest)))
	m.programs["systemctl start"] = func(host.Command) error { return nil }
	m.configure(worker + "files: [{path: " + pod + ", content: own}]\n")
	m.provision()
	if !m.files.Exists(pod) {
		t.Error("the config's own file is gone")
	}
}
