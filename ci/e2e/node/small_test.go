//go:build e2e && slow

package node_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
)

// smallNode is the stock worker on a machine of 1 GiB.
type smallNode struct {
	*harness.Guest
	cluster *harness.Cluster
}

const small = "small"

func TestSmallNode(t *testing.T) {
	image, monitor := worker(t), filepath.Join(t.TempDir(), "monitor")
	keyboard, typist, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	defer typist.Close()
	n := smallNode{cluster: harness.StartCluster(t)}
	n.Guest = harness.Boot(t, vm.Config{
		Disks: []vm.Disk{{Image: image.Raw, Size: 20 * gib}}, FwCfg: harness.FwCfg(t, n.cluster.NodeConfig(small)),
		MemoryMiB: 1024, Keyboard: keyboard, Monitor: monitor,
	})
	n.cluster.AwaitReady(t, small, n.Guest)
	n.Sh(t, "nodebake-agent status --wait")

	t.Run("defaults", func(t *testing.T) { n.cluster.ExpectDefaults(t, small, "worker", n.Guest) })
	t.Run("isolation", func(t *testing.T) { checkIsolation(t, n.cluster, small) })
	t.Run("only the profiles that are used", func(t *testing.T) {
		n.Expect(t, "sort /sys/kernel/security/apparmor/profiles | grep -v chronyd", confined)
	})
	t.Run("limits in a pod", func(t *testing.T) {
		got := n.cluster.RunPod(t, harness.Pod{Node: small, Script: "cd /proc/sys; cat vm/max_map_count fs/aio-max-nr; ulimit -l; ulimit -n"})
		if want := "1048576\n1048576\nunlimited\n1048576"; got != want {
			t.Errorf("a pod has the limits %q, want %q", got, want)
		}
		n.Expect(t, "sysctl -n kernel.pid_max net.ipv{4,6}.neigh.default.gc_thresh3; cat /sys/fs/cgroup/system.slice/kubelet.service/pids.max",
			"4194304\n16384\n16384\nmax")
	})
	t.Run("a baseline that is stopped has not failed", func(t *testing.T) {
		// The first stop comes before the command handles signals.
		n.Expect(t, `unit=nodebake-baseline pending=/var/lib/nodebake/baseline.pending
			systemctl stop $unit.path
			for delay in 0 1; do
				touch $pending; systemctl start --no-block $unit; sleep $delay; systemctl stop $unit; systemctl show --value --property=Result $unit
			done
			rm -f $pending`, "success\nsuccess")
	})
	t.Run("console login", func(t *testing.T) { n.checkConsoleLogin(t, typist) })
	t.Run("full memory", n.checkFullMemory)
	t.Run("power button", func(t *testing.T) { n.checkPowerButton(t, monitor) })
}

func (n smallNode) checkConsoleLogin(t *testing.T, typist io.Writer) {
	n.Sh(t, "useradd --create-home rescuer; echo rescuer:open-sesame | chpasswd")
	for _, step := range []struct{ typed, answer string }{
		{"", "login:"}, {"rescuer", "Password:"}, {"open-sesame", "$"}, {"echo I am $(whoami) on $(tty); exec sleep 1000", "I am rescuer on /dev/ttyS0"},
	} {
		fmt.Fprintln(typist, step.typed)
		harness.Eventually(t, "the console to answer", func() error {
			if last := n.ConsoleTail(1); !strings.HasSuffix(last, step.answer) {
				return fmt.Errorf("its last line is %q, not %q", last, step.answer)
			}
			return nil
		})
	}
}

const backgroundPod = `apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeName: ` + small + `
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 100
  containers:
    - {name: main, image: ` + harness.Busybox + `, command: [/bin/sh, -c, %q], resources: {requests: {%s}}}
`

func (n smallNode) awaitPhase(t *testing.T, pod, want string) {
	t.Helper()
	harness.Eventually(t, "the pod "+pod, func() error {
		status := n.cluster.Kubectl(t, "get", "pod", pod, "--output", "jsonpath={.status.phase} {.status.message}")
		if strings.HasPrefix(status, want) {
			return nil
		}
		if strings.HasPrefix(status, "Failed") || strings.HasPrefix(status, "Succeeded") {
			t.Fatalf("the pod %s is %s", pod, status)
		}
		return fmt.Errorf("it is %s", status)
	})
}

// checkFullMemory has one pod use all that the node offers, and then another take more.
func (n smallNode) checkFullMemory(t *testing.T) {
	const (
		services = "systemctl show --property=Id,MainPID --state=running kubelet containerd chrony dbus 'systemd-[jlnru]*d.service'"
		// overhead is for the pod's pause, its shell and their page tables.
		overhead = 12 << 10
	)
	before := n.Sh(t, services)
	allocatable := n.cluster.Kubectl(t, "get", "node", small, "--output", "jsonpath={.status.allocatable.memory}")
	size := number(t, n.Sh(t, "numfmt --from=iec-i --to-unit=1024 "+allocatable)) - overhead
	// dd keeps its buffer while nobody reads the pipe.
	n.cluster.Apply(t, fmt.Sprintf(backgroundPod, "filler", fmt.Sprintf("dd if=/dev/zero bs=%dk count=1 | sleep 10000", size), "memory: "+allocatable))
	harness.Eventually(t, "the memory to fill", func() error {
		if used := number(t, n.Sh(t, "cat /sys/fs/cgroup/kubepods.slice/memory.current")) >> 10; used < size {
			return fmt.Errorf("pods use %d KiB of %d", used, size)
		}
		return nil
	})
	n.checkLease(t)
	t.Logf("with %s allocatable:\n%s", allocatable, n.Sh(t, "grep -E '^Mem(Total|Available)' /proc/meminfo; cat /proc/pressure/memory"))
	const state = `{.status.phase} {.status.conditions[?(@.type=="MemoryPressure")].status}`
	if got := n.cluster.Kubectl(t, "get", "pod/filler", "node/"+small, "--output", "jsonpath={range .items[*]}"+state+"{end}"); got != "Running  False" {
		t.Errorf("the pod's phase and the Node's memory pressure are %q", got)
	}
	n.Expect(t, "grep oom_kill /proc/vmstat", "oom_kill 0")

	n.cluster.Apply(t, fmt.Sprintf(backgroundPod, "greedy", "dd if=/dev/zero bs=2G count=1 of=/dev/null", ""))
	n.awaitPhase(t, "greedy", "Failed")
	n.checkLease(t)
	// It is the pods' cgroup that runs out, and never the machine.
	n.Expect(t, `dmesg | sed -n 's/.*oom-kill:constraint=\(\w*\),.*oom_memcg=\([^,]*\).*/\1 \2/p; t; /oom-kill:/p' | uniq`, "CONSTRAINT_MEMCG /kubepods.slice")
	n.Expect(t, services, before)
	n.cluster.Kubectl(t, "delete", "pod", "filler", "--grace-period=1")
}

// checkLease follows five renewals. kubelet makes one every 10 seconds, and none may be missed.
func (n smallNode) checkLease(t *testing.T) {
	t.Helper()
	const interval = 10 * time.Second
	var last time.Time
	var gaps []time.Duration
	harness.Eventually(t, "the lease to be renewed", func() error {
		renewed, err := time.Parse(time.RFC3339Nano,
			n.cluster.Kubectl(t, "get", "lease", small, "--namespace=kube-node-lease", "--output", "jsonpath={.spec.renewTime}"))
		if err != nil {
			t.Fatal(err)
		}
		if !last.IsZero() && renewed.After(last) {
			gaps = append(gaps, renewed.Sub(last).Round(100*time.Millisecond))
		}
		if last = renewed; len(gaps) < 5 {
			return fmt.Errorf("there were %d renewals", len(gaps))
		}
		return nil
	})
	t.Logf("the lease was renewed after %v", gaps)
	if slices.Max(gaps) >= 2*interval {
		t.Error("kubelet missed a renewal")
	}
}

func (n smallNode) checkPowerButton(t *testing.T, monitor string) {
	const script = `trap 'sleep 10; echo drained >/dev/termination-log; exit 0' TERM; sleep 10000 & wait`
	n.cluster.Apply(t, fmt.Sprintf(backgroundPod, "server", script, "cpu: 10m"))
	n.awaitPhase(t, "server", "Running")
	qemu, err := new(net.Dialer).DialContext(t.Context(), "unix", monitor)
	if err != nil {
		t.Fatal(err)
	}
	defer qemu.Close()
	fmt.Fprintln(qemu, "system_powerdown")
	// QEMU closes its monitor when the guest has powered off.
	if err := qemu.SetReadDeadline(time.Now().Add(15 * time.Minute)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(io.Discard, qemu); err != nil {
		t.Fatal(err)
	}
	for object, c := range map[string]struct{ path, want string }{
		"node/" + small: {`{.status.conditions[?(@.type=="Ready")].message}`, "node is shutting down"},
		"pod/server": {
			`{.status.phase} {.status.conditions[?(@.type=="DisruptionTarget")].reason} {.status.containerStatuses[0].state.terminated.message}`,
			"TerminationByKubelet drained",
		},
	} {
		got := n.cluster.Kubectl(t, "get", object, "--output", "jsonpath="+c.path)
		if t.Logf("%s: %s", object, got); !strings.Contains(got, c.want) {
			t.Errorf("want %q", c.want)
		}
	}
}
