//go:build e2e

package node_test

import (
	"fmt"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
)

// runtimeFragment adds one runtime to containerd, and repeats nothing else.
func runtimeFragment(version int, name string) string {
	plugin := map[int]string{2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}[version]
	return fmt.Sprintf("version = %d\n[plugins.%q.containerd.runtimes.%s]\nruntime_type = \"io.containerd.runc.v2\"\n", version, plugin, name)
}

// dropFragment is what a DaemonSet does. The script fails unless CRI has loaded.
func dropFragment(name, text string) string {
	return "cat >/etc/containerd/conf.d/" + name + " <<'EOF'\n" + text + `
EOF
systemctl restart containerd
ctr plugins list id==cri | grep -w ok || { journalctl --unit=containerd --output=cat | grep 'failed to load plugin'; false; }`
}

func checkRuntimeRunsPod(t *testing.T, cluster *harness.Cluster, node, runtime string) {
	t.Helper()
	cluster.Apply(t, fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: %[1]s}", runtime))
	if got := cluster.RunPod(t, harness.Pod{Node: node, RuntimeClass: runtime, Script: "echo hello"}); got != "hello" {
		t.Errorf("the pod of the runtime %s printed %q", runtime, got)
	}
}
