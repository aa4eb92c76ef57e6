//go:build e2e && slow && linux

package userdata_test

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
)

func rootDisk(t *testing.T) vm.Disk {
	t.Helper()
	return diskOf(t, harness.Stock(t, "worker"))
}

func TestClusterAPIWorker(t *testing.T) { checkClusterAPIWorker(t, rootDisk(t), nil) }

func TestKilledDuringKubeadm(t *testing.T) {
	const kill = "if mkdir /var/lib/killed; then (until [ -e /etc/kubernetes/pki/ca.crt ]; do sleep 0.1; done; systemctl kill -s KILL nodebake-agent) & fi"
	root, cluster := rootDisk(t), harness.StartKubeadmCluster(t, "")
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{root, seed(t, cluster, kill)}})
	t.Log("\n" + g.Sh(t, "nodebake-agent status --wait"))
	cluster.AwaitReady(t, node, g)
	g.Expect(t, "systemctl show --value -p NRestarts nodebake-agent", "1")
	g.Expect(t, "grep -c post /var/lib/ran; grep -c appended.test /etc/hosts; cat /run/cluster-api/bootstrap-success.complete", "1\n1\nsuccess")
	t.Log(g.Sh(t, "journalctl --unit=nodebake-agent --output=cat | grep -v 'step done' | cut -c-200"))
}

// The printed cloud-config is applied by the agent, since the image has no cloud-init.
func TestTargetCloudInit(t *testing.T) {
	root, cluster := rootDisk(t), harness.StartKubeadmCluster(t, "10.100.0.0/16")
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{root}})
	config := base64.StdEncoding.EncodeToString(harness.JSON(t, cluster.NodeConfig("n1")))
	g.Sh(t, fmt.Sprintf(`nodebake-agent status --wait || true
		while systemctl is-active --quiet nodebake-agent; do sleep 0.2; done
		echo %s >/root/config
		nodebake-agent run --platform local --config /root/config --target cloud-init >/root/cloud-config
		test ! -e /var/lib/kubelet/config.yaml
		nodebake-agent run --platform local --config /root/cloud-config --retries 0`, config))
	cluster.AwaitReady(t, "n1", g)
	g.Sh(t, "grep -q 10.100.0.10 /var/lib/kubelet/config.yaml; mountpoint /usr/lib/nodebake/mounter/rootfs/proc")
}
