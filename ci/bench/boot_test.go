//go:build bench && linux

package bench_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
	"github.com/nodebake/nodebake/internal/testenv"
)

const (
	bootTimeout = 30 * time.Minute
	// failureSign is on the console of a guest that has given up. The agent's failures have these words too.
	failureSign = "failed (exit code"
)

const podFormat = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %[1]q}, "spec": {
	"nodeName": %[1]q, "automountServiceAccountToken": false,
	"containers": [{"name": "main", "image": %[2]q, "imagePullPolicy": "Never", "command": ["/bin/sh", "-c", "sleep 3600"]}]}}`

// started is how a boot went, in seconds from power-on.
type started struct{ ready, pod float64 }

func (b *bench) boot(t *testing.T) {
	recipe := b.recipe + "\nimages: [" + harness.Busybox + "]\n"
	image, sealedImage := harness.Build(t, recipe), harness.Build(t, strings.Replace(recipe, "\ndisk:\n", "\ndisk:\n  mode: sealed\n", 1))
	if sealedImage.Manifest.Sealed == nil {
		t.Fatal("the stock worker has no disk section to seal")
	}
	peers := b.newBootPeers(t, image)
	r := newRace(t, harness.StartKubeadmCluster(t, ""))

	for round := range *rounds {
		var ours, sealed, prebaked, plain started
		// Each guest has a test of its own, which stops it.
		contender := func(name string, boot func(t *testing.T, node string)) func() {
			return func() {
				if node := fmt.Sprintf("%s-%d", name, round); !t.Run(node, func(t *testing.T) { boot(t, node) }) {
					t.FailNow()
				}
			}
		}
		contenders := []func(){
			contender("nodebake", func(t *testing.T, node string) {
				var g *harness.Guest
				g, ours = r.boot(t, node, image.Raw, string(harness.JSON(t, r.NodeConfig(node))))
				b.recordAgent(t, g, ours.ready)
				b.note("Guests have one CPU and 2 GiB under QEMU (%s), the same firmware without Secure Boot, and their user data on a NoCloud volume. The pod is created when the node is Ready.", g.Accelerator)
			}),
			contender("sealed", func(t *testing.T, node string) {
				_, sealed = r.boot(t, node, sealedImage.Raw, string(harness.JSON(t, r.NodeConfig(node))))
			}),
			contender("prebaked", func(t *testing.T, node string) {
				_, prebaked = r.boot(t, node, peers.prebaked, cloudConfig(t, r.Cluster, "true"))
			}),
		}
		if slowRound(round) {
			contenders = append(contenders, contender("plain", func(t *testing.T, node string) {
				_, plain = r.boot(t, node, peers.plain, cloudConfig(t, r.Cluster, peers.install))
			}))
		}
		alternate(round, contenders...)

		const a, bPeer = "(a) prebaked, cloud-init and `kubeadm join`", "(b) installs at boot"
		record := func(row row, ours, theirs float64) {
			row.unit = "s"
			if theirs == 0 {
				b.record(t, row, ours)
			} else {
				b.record(t, row, ours, theirs)
			}
		}
		record(faster("Power-on to Ready", a, 2.3), ours.ready, prebaked.ready)
		record(faster("Power-on to Ready", bPeer, 3), ours.ready, plain.ready)
		record(row{name: "Power-on to the first pod", peer: a}, ours.pod, prebaked.pod)
		record(row{name: "Power-on to the first pod", peer: bPeer}, ours.pod, plain.pod)
		record(atMost("Sealed: power-on to Ready", writablePeer, 1.15), sealed.ready, ours.ready)
	}
	b.note("(a) and (b) have Debian's initramfs, and nodebake's runtime, its settings and kubelet's unit. Neither has the mounter or grows its root, and (b) has no mdadm.")
}

// boot powers a guest on, and times it through the API server alone.
func (r race) boot(t *testing.T, node, disk, userData string) (*harness.Guest, started) {
	config := vm.Config{Disks: []vm.Disk{{Image: disk, Size: 10 << 30}, seed(t, node, userData)}}
	// Every disk starts in the page cache.
	testenv.Output(t, "cksum", disk)
	syscall.Sync()
	g := harness.Boot(t, config)
	// Boot returns at the firmware's first output. Before that it may have waited for a hypervisor that does not work.
	powerOn := time.Now()
	var s started
	s.ready = r.awaitReady(t, g, powerOn, node)
	s.pod = r.runPod(t, g, powerOn, node, fmt.Sprintf(podFormat, node, harness.Busybox), "Running")
	t.Log(g.Try(t, "systemd-analyze || true; systemd-analyze blame | sed -n 1,8p").Output)
	return g, s
}

// recordAgent records the agent's share of the time to Ready.
func (b *bench) recordAgent(t *testing.T, g *harness.Guest, ready float64) {
	g.Sh(t, "nodebake-agent status --wait")
	s, err := status.Parse([]byte(g.Sh(t, "cat "+paths.Status)))
	check(t, err)
	waits := []string{"network", "kubelet", "join"}
	var own float64
	var slow []string
	for _, step := range s.Steps {
		if !slices.Contains(waits, step.Name) {
			own += step.Seconds
		}
		if step.Seconds >= 0.05 {
			slow = append(slow, fmt.Sprintf("%s %.2f", step.Name, step.Seconds))
		}
	}
	t.Logf("the agent started at an uptime of %.1f s; its slower steps: %s", s.Uptime, strings.Join(slow, ", "))
	cpu, err := strconv.ParseFloat(g.Sh(t, "systemctl show --value --property=CPUUsageNSec nodebake-agent.service"), 64)
	check(t, err)
	b.note("The baseline for drift checks is recorded by a unit of its own, at a low priority, and is in neither share.")
	b.record(t, row{name: "The agent's steps, of the time to Ready", unit: "%", limit: 5, target: "under 5%"}, 100*own/ready)
	b.record(t, row{name: "The agent's CPU time, of the time to Ready", unit: "%", limit: 5, target: "under 5%"}, 100*cpu/1e9/ready)
	b.note("The agent's steps leave out those that wait for others: %s. Its CPU time is its whole unit's, with the programs that it runs.", strings.Join(waits, ", "))
}
