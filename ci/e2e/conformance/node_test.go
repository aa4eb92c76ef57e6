//go:build e2e && slow && linux

package conformance_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// group is some of the NodeConformance tests. Each of them is in exactly one group.
type group struct {
	name string
	// labels and filters select the tests.
	labels  string
	filters []string
	// procs is how many run at once.
	procs int
	want  expectation
}

// The files of the tests that depend most on how the node is set up, and of those of probes.
const (
	hostFiles = `common/(network/networking|node/(configmap|containers|kubelet|kubelet_etc_hosts|pod_admission|` +
		`pod_hostnameoverride|privileged|runtimeclass|secrets|security_context|sysctl))\.go`
	probeFiles = `common/node/container_probe\.go`
)

// With more at once, an emulated node starts containers too late for the tests' time limits, which have no flags.
var groups = []group{
	{name: "host", labels: "!Slow", filters: []string{"--focus-file=" + hostFiles}, procs: 5, want: expectation{passed: 49}},
	{name: "volumes", labels: "!Slow && sig-storage", procs: 5, want: expectation{passed: 92}},
	{name: "pods", labels: "!Slow && !sig-storage", filters: []string{"--skip-file=" + hostFiles, "--skip-file=" + probeFiles}, procs: 5, want: expectation{passed: 59}},
	{name: "probes", labels: "!Slow", filters: []string{"--focus-file=" + probeFiles}, procs: 8, want: expectation{passed: 46}},
	{name: "slow", labels: "Slow", procs: 4, want: expectation{
		passed: 16,
		leftOut: map[string]string{
			"PLR Pod InPlace Resize": "these 127 limit their containers to a fiftieth of a CPU, so each takes many minutes on an emulated node",
		},
	}},
}

// TestNodeConformanceSubset runs those of the NodeConformance tests that are in e2e.test. The others are in e2e_node.test.
func TestNodeConformanceSubset(t *testing.T) {
	cluster := startJudgedCluster(t)
	for _, g := range groups {
		t.Run(g.name, func(t *testing.T) { g.run(t, cluster) })
	}
}

// startJudgedCluster joins two stock workers, so that the tests use two cores and cross from one node to the other.
func startJudgedCluster(t *testing.T) *harness.Cluster {
	image := harness.Build(t, harness.Stock(t, "worker"))
	network, registries := newLAN(t), serveRegistries(t)
	cluster := harness.StartFullCluster(t)
	nodes, subnets := [2]string{"left", "right"}, [2]string{"10.244.0.0/24", "10.244.1.0/24"}
	var guests [2]*harness.Guest
	for i, node := range nodes {
		config := cluster.NodeConfig(node)
		config.Network.Bridge, config.Registries = subnets[i], registries
		guests[i] = boot(t, image, config, network.nic(t))
	}
	for i, node := range nodes {
		cluster.AwaitReady(t, node, guests[i])
		address := cluster.Kubectl(t, "get", "node", node, `--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
		guests[1-i].Sh(t, "ip route add "+subnets[i]+" via "+address)
		// Some tests give a pod too little time to start for an emulated node to unpack this.
		guests[i].Sh(t, "crictl --timeout=10m pull registry.k8s.io/e2e-test-images/agnhost:2.66.1")
	}
	return cluster
}

func (g group) run(t *testing.T, cluster *harness.Cluster) {
	bin, dir := testenv.Path(t, ".tools/kubernetes-test-"+harness.Kubernetes+"/bin"), t.TempDir()
	kubectl := testenv.Path(t, ".tools/kubernetes-"+harness.Kubernetes+"/bin/kubectl")
	cmd := testenv.Command(t.Context(), filepath.Join(bin, "ginkgo"), slices.Concat(
		g.want.flags("--", "report.json"), g.filters,
		[]string{fmt.Sprint("--procs=", g.procs), "--label-filter=NodeConformance && " + g.labels, "--output-dir=" + dir},
		[]string{filepath.Join(bin, "e2e.test"), "--", "--kubeconfig=" + cluster.Kubeconfig, "--kubectl-path=" + kubectl, "--provider=skeleton"},
	)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, t.Output(), t.Output()
	if err := cmd.Run(); err != nil {
		t.Errorf("ginkgo: %v", err)
	}
	g.want.check(t, filepath.Join(dir, "report.json"))
}
