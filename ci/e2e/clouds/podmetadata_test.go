//go:build e2e && slow && linux

package clouds_test

import (
	"encoding/json"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
)

const (
	askGCE   = `timeout 20 wget -q -O - --header 'Metadata-Flavor: Google' 'http://169.254.169.254/computeMetadata/v1/?recursive=true'`
	askAzure = `timeout 20 wget -q -O - --header 'Metadata: true' 'http://169.254.169.254/metadata/instance?api-version=2021-08-01'`

	// useIPVLAN gives new pods an address on the machine's own link, so that it does not route their packets.
	useIPVLAN = `echo '{"cniVersion": "1.0.0", "name": "direct", "plugins": [{"type": "ipvlan", "master": "eth0", "ipam": {"type": "host-local",
		"ranges": [[{"subnet": "10.0.2.0/24", "rangeStart": "10.0.2.100", "gateway": "10.0.2.2"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}' \
		>/etc/cni/net.d/00-direct.conflist`
)

func wantRefused(t *testing.T, cluster *harness.Cluster, node, script string) {
	t.Helper()
	if got := cluster.RunPod(t, harness.Pod{Node: node, Script: script + " || true"}); !strings.Contains(got, "Connection refused") {
		t.Errorf("a pod ran %s and got %q", script, got)
	}
}

// serveDNS answers at GCE's address: over UDP that no name exists, and over TCP with a greeting.
func serveDNS(t *testing.T) {
	t.Helper()
	const address = "169.254.169.254:53"
	udp, err := net.ListenPacket("udp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = udp.Close() })
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tcp.Close() })
	go func() {
		const isAnswer, noSuchName = 0x80, 3
		message := make([]byte, 512)
		for n, from, err := udp.ReadFrom(message); err == nil; n, from, err = udp.ReadFrom(message) {
			message[2], message[3] = message[2]|isAnswer, noSuchName
			_, _ = udp.WriteTo(message[:n], from)
		}
	}()
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			_, _ = io.WriteString(conn, "DNS over TCP\n")
			_ = conn.Close()
		}
	}()
}

func TestPodsCannotReadTheTokenOnGCE(t *testing.T) {
	const node = "pool-b"
	cluster := harness.StartCluster(t)
	config := cluster.NodeConfig("Pool-B")
	config.Kubelet.Config = json.RawMessage(`{"evictionHard": {"memory.available": "200Mi"}}`)
	cloud := fakemetadata.GCE(fakemetadata.Instance{UserData: string(harness.JSON(t, config))})
	cloud.ServeAtRealAddresses(t)
	serveDNS(t)
	g := boot(t, cloud, vm.Disk{Bus: vm.VirtioSCSI})
	cluster.AwaitReady(t, node, g)
	g.Sh(t, "nodebake-agent status --wait")
	findToken := askGCE + " | grep -c -F " + config.Cluster.Token + " || true"
	const askDNS = "nslookup -type=a x.test 169.254.169.254 | grep -o -m1 NXDOMAIN; sleep 5 | nc 169.254.169.254 53"
	wantFromPod := func(t *testing.T, script, want string) {
		t.Helper()
		if got := cluster.RunPod(t, harness.Pod{Node: node, Script: script}); !strings.HasSuffix(got, want) {
			t.Errorf("a pod ran %s and got %q, want %q", script, got, want)
		}
	}

	t.Run("a routed pod has only DNS", func(t *testing.T) {
		wantRefused(t, cluster, node, askGCE)
		wantFromPod(t, askDNS, "NXDOMAIN\nDNS over TCP")
	})
	t.Run("an ipvlan pod has only DNS", func(t *testing.T) {
		g.Sh(t, useIPVLAN)
		wantFromPod(t, findToken+"; ip -o -4 address show eth0 | grep -o 'inet 10.0.2.'; "+askDNS, "0\ninet 10.0.2.\nNXDOMAIN\nDNS over TCP")
	})
	check(t, g, "the machine's own users still ask", "runuser -u nobody -- curl -sS -m 20 -H 'Metadata-Flavor: Google' "+
		"'http://169.254.169.254/computeMetadata/v1/?recursive=true' | grep -c my-project", "1")
	t.Run("the setting lets pods in", func(t *testing.T) {
		g.Sh(t, "echo allow >/etc/nodebake/pod-metadata; nodebake-agent run --retries 0")
		wantFromPod(t, findToken, "1")
	})
	t.Run("kubelet keeps the disk's threshold beside the memory's", func(t *testing.T) {
		disk := strings.Fields(cluster.Kubectl(t, "get", "node", node, "--output",
			"jsonpath={.status.capacity.ephemeral-storage} {.status.allocatable.ephemeral-storage}"))
		if capacity, allocatable := bytesOf(t, disk[0]), bytesOf(t, disk[1]); allocatable > capacity/100*91 {
			t.Errorf("pods may fill %d of the disk's %d bytes", allocatable, capacity)
		}
	})
}

func bytesOf(t *testing.T, quantity string) int64 {
	t.Helper()
	digits, inKiB := strings.CutSuffix(quantity, "Ki")
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	if inKiB {
		return n << 10
	}
	return n
}

func TestPodsCannotReadTheTokenOnAzure(t *testing.T) {
	const node = "worker-1"
	cluster := harness.StartCluster(t)
	cloud := fakemetadata.Azure(fakemetadata.Instance{UserData: string(harness.JSON(t, cluster.NodeConfig("")))})
	cloud.ServeAtRealAddresses(t)
	g := boot(t, cloud, vm.Disk{Bus: vm.VirtioSCSI})
	cluster.AwaitReady(t, node, g)
	wantRefused(t, cluster, node, askAzure)
	wantRefused(t, cluster, node, "wget -q -O - 'http://168.63.129.16/machine?comp=goalstate'")
}
