package controlplane

import (
	"testing"

	"github.com/nodebake/nodebake/internal/agent/cluster"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/manifests"
)

func TestEtcdDiskAndDataDir(t *testing.T) {
	for dataDir, accepted := range map[string]bool{"/data/etcd": false, "/var/lib/etcd/data": true} {
		h := hosttest.New(t).Host
		_, err := Discover(t.Context(), Options{
			Host: h, Log: hosttest.Log(t), Version: "1.34.3", ImageRepository: "r.example", Cluster: &cluster.Connection{Host: h, FirstMember: true},
			Config: &manifests.NodeConfig{Role: manifests.RoleControlPlaneInit, ControlPlane: manifests.ControlPlane{
				EtcdDisk: "/dev/vdb", KubeadmConfig: "{kind: ClusterConfiguration, etcd: {local: {dataDir: " + dataDir + "}}}",
			}},
		})
		if accepted && err != nil || !accepted && fault.From(err).Code != fault.BadConfig {
			t.Errorf("with etcd's data in %s: %v", dataDir, err)
		}
	}
}
