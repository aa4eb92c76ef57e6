//go:build e2e && slow && linux

package features

import (
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestAPIServerAcceptsTheGPUExample(t *testing.T) {
	got := harness.StartCluster(t).Kubectl(t, "create", "--validate=strict", "--output=name", "--filename", testenv.Path(t, "docs/examples/gpu/cluster.yaml"))
	if want := "runtimeclass.node.k8s.io/nvidia\ndaemonset.apps/nvidia-device-plugin\n"; got != want {
		t.Errorf("kubectl created %q, want %q", got, want)
	}
}
