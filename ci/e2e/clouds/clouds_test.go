//go:build e2e && slow && linux

// Package clouds_test boots the image as a machine of each cloud, against fake metadata services.
package clouds_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

const gib = 1 << 30

func minimal(t *testing.T) string {
	t.Helper()
	return harness.Build(t, harness.Stock(t, "minimal")+"images: ["+harness.Busybox+"]\n").Raw
}

func boot(t *testing.T, cloud *fakemetadata.Cloud, root vm.Disk, more ...vm.Disk) *harness.Guest {
	t.Helper()
	root.Image, root.Size = minimal(t), 10*gib
	return harness.Boot(t, vm.Config{Disks: append([]vm.Disk{root}, more...), SMBIOS: cloud.SMBIOS})
}

// newKey returns a new SSH key pair.
func newKey(t *testing.T) (private, public string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "key")
	testenv.Output(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", file)
	return testenv.Output(t, "cat", file), strings.TrimSpace(testenv.Output(t, "cat", file+".pub"))
}

// check runs a script in the guest, and goes on if it fails.
func check(t *testing.T, g *harness.Guest, name, script, want string) {
	t.Helper()
	t.Run(name, func(t *testing.T) { g.Expect(t, script, want) })
}

// soon is a script that repeats another until it prints want, for a minute or so.
func soon(script, want string) string {
	return `for i in $(seq 60); do got=$(` + script + `) || true; [ "$got" = '` + want + `' ] && break; sleep 1; done; echo "$got"`
}

func checkLogin(t *testing.T, g *harness.Guest, user, private string) {
	t.Helper()
	g.AwaitUnits(t)
	check(t, g, "ssh", "(umask 077; echo '"+private+"' >/run/key)\n"+
		"ssh -n -i /run/key -o BatchMode=yes -o StrictHostKeyChecking=no -o LogLevel=error "+user+"@127.0.0.1 id -un", user)
}

// checkNode waits for the Node. want is its provider ID, region, zone and instance type.
func checkNode(t *testing.T, cluster *harness.Cluster, g *harness.Guest, name, want string) {
	t.Helper()
	t.Log(g.Sh(t, "timeout 180 nodebake-agent status --wait"))
	g.Expect(t, "hostname", name)
	cluster.AwaitReady(t, name, g)
	got := cluster.Kubectl(t, "get", "node", name, "--output", `jsonpath={.spec.providerID} {.metadata.labels.topology\.kubernetes\.io/region} `+
		`{.metadata.labels.topology\.kubernetes\.io/zone} {.metadata.labels.node\.kubernetes\.io/instance-type}`)
	if got != want {
		t.Errorf("the Node has %q, want %q", got, want)
	}
}

func checkNothingRefused(t *testing.T, cloud *fakemetadata.Cloud) {
	t.Helper()
	if seen := cloud.Seen(); seen.Refused > 0 {
		t.Errorf("the agent broke the service's rules: %+v", seen)
	}
}

const chronySources = "chronyc -c -n sources -a | cut -d, -f3"

func TestAWS(t *testing.T) {
	cluster := harness.StartCluster(t)
	private, public := newKey(t)
	config := cluster.NodeConfig("")
	config.Node.CloudProvider = "external"
	cloud := fakemetadata.AWS(fakemetadata.Instance{UserData: string(harness.JSON(t, config)), SSHKey: public})
	g := boot(t, cloud, vm.Disk{Bus: vm.NVMe})

	// The service is out of reach for the agent's first 30 s, and until the agent has said so.
	check(t, g, "started", soon("systemctl is-active nodebake-agent", "active"), "active")
	outage := time.After(30 * time.Second)
	check(t, g, "udev rule", "udevadm verify --no-summary /usr/lib/udev/rules.d/70-nodebake-ebs.rules && cat /sys/block/nvme0n1/queue/io_timeout", "240000")
	check(t, g, "waiting", soon(`grep -o '"exitCode": 169' /var/lib/nodebake/status.json`, `"exitCode": 169`), `"exitCode": 169`)
	<-outage
	cloud.ServeAtRealAddresses(t)

	const name = "ip-10-0-2-15.eu-west-1.compute.internal"
	checkNode(t, cluster, g, name, "aws:///eu-west-1b/i-0123456789abcdef0 eu-west-1 eu-west-1b m6i.large")
	const taint = "node.cloudprovider.kubernetes.io/uninitialized"
	if got := cluster.Kubectl(t, "get", "node", name, "--output", "jsonpath={.spec.taints[*].key}"); !strings.Contains(got, taint) {
		t.Errorf("the Node's taints are %q, without %s", got, taint)
	}
	checkLogin(t, g, "nodebake", private)
	wantRefused(t, cluster, name, `wget -q -O - http://169.254.169.254/latest/user-data`)
	check(t, g, "the only NIC is saved as the primary, and configured once", `grep -rh MACAddress /etc/systemd/network
		journalctl --boot --unit=systemd-networkd | grep -ci 'eth0: .*configuring with'`, "PermanentMACAddress=52:54:00:12:34:56\n1")
	check(t, g, "time source", chronySources, "169.254.169.123")
	check(t, g, "chrony not restarted", "journalctl --boot --identifier=chronyd | grep -c 'chronyd version .* starting'", "1")
	checkNothingRefused(t, cloud)
}

func TestGCE(t *testing.T) {
	cluster := harness.StartCluster(t)
	private, public := newKey(t)
	const name = "pool-1-x7k2"
	expiry := time.Now().AddDate(1, 0, 0).UTC().Format("2006-01-02T15:04:05-0700")
	cloud := fakemetadata.GCE(fakemetadata.Instance{
		Hostname: name + "." + strings.Repeat("long-name.", 7) + "internal",
		UserData: string(harness.JSON(t, cluster.NodeConfig(""))),
		ProjectAttributes: map[string]string{
			"ssh-keys": "ops:" + strings.TrimSuffix(public, "test") + `google-ssh {"userName":"ops@example.com","expireOn":"` + expiry + `"}`,
		},
		Forwarded: []string{"203.0.113.7"},
	})
	stop := cloud.ServeAtRealAddresses(t)
	g := boot(t, cloud, vm.Disk{Bus: vm.VirtioSCSI})

	const metadata = "gce://my-project/europe-west4-a/" + name + " europe-west4 europe-west4-a n2-standard-4"
	checkNode(t, cluster, g, name, metadata)
	checkLogin(t, g, "ops", private)
	check(t, g, "time source", "chronyc -c -N sources -a | cut -d, -f3", "metadata.google.internal")

	const routes = "for f in -4 -6; do ip $f route show table local proto 66; done | cut -d' ' -f2 | xargs"
	check(t, g, "forwarded address", soon(routes, "203.0.113.7"), "203.0.113.7")
	check(t, g, "forwarded address answers", "exec 9<>/dev/tcp/203.0.113.7/22 && head -c7 <&9", "SSH-2.0")
	for _, addresses := range [][]string{{"203.0.113.8", "2001:db8::/96"}, {"203.0.113.9"}} {
		cloud.Update(func(i *fakemetadata.Instance) { i.Forwarded = addresses })
		want := strings.Join(addresses, " ")
		check(t, g, "forwarded addresses change", soon(routes, want), want)
	}
	checkNothingRefused(t, cloud)

	stop()
	check(t, g, "a later run needs no metadata", `rm /run/nodebake/kubelet.env && timeout 60 nodebake-agent run --retries 0 >/dev/null &&
		grep -o -e 'provider-id=gce' -e 'zone=europe-west4-a' /run/nodebake/kubelet.env | xargs`, "provider-id=gce zone=europe-west4-a")
	check(t, g, "routes outlast the service", routes, "203.0.113.9")
}

func TestAzure(t *testing.T) {
	cluster := harness.StartCluster(t)
	private, public := newKey(t)
	dir := t.TempDir()
	ovf, disc := filepath.Join(dir, "ovf-env.xml"), filepath.Join(dir, "disc.iso")
	if err := os.WriteFile(ovf, fakemetadata.OVF(string(harness.JSON(t, cluster.NodeConfig("")))), 0o600); err != nil {
		t.Fatal(err)
	}
	// Without Joliet or Rock Ridge, only UDF has the file under its name.
	testenv.Output(t, "genisoimage", "-quiet", "-udf", "-o", disc, ovf)
	cloud := fakemetadata.Azure(fakemetadata.Instance{ScaleSet: true, HasCustomData: true, SSHKey: public, Failures: []int{410, 429}})
	cloud.ServeAtRealAddresses(t)
	g := boot(t, cloud, vm.Disk{Bus: vm.VirtioSCSI}, vm.Disk{Bus: vm.CDROM, Image: disc})

	checkNode(t, cluster, g, "pool00000a", "azure:///subscriptions/0a1b2c3d-0000-4000-8000-000000000000/resourceGroups/my-group"+
		"/providers/Microsoft.Compute/virtualMachineScaleSets/Pool/virtualMachines/10 westeurope westeurope-2 Standard_D4s_v5")
	if seen := cloud.Seen(); seen.Ready != 1 {
		t.Errorf("the wire server has seen %+v, want one report", seen)
	}
	checkLogin(t, g, "azureuser", private)
	t.Run("pods keep the metadata service, which has no customData", func(t *testing.T) {
		if got := cluster.RunPod(t, harness.Pod{Node: "pool00000a", Script: askAzure}); !strings.Contains(got, `"location":"WestEurope"`) {
			t.Errorf("the pod got %q", got)
		}
	})
	check(t, g, "the disc is let go", "grep -c /dev/sr0 /proc/mounts || true", "0")
	check(t, g, "chrony runs without Hyper-V's clock", "systemctl is-active chrony && chronyc -c -N sources -a | cut -d, -f3 | sort -u", "active\n2.debian.pool.ntp.org")
	checkNothingRefused(t, cloud)
}
