//go:build e2e && slow && linux

package company

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/manifests"
)

const node = "n1"

// checkNode boots the image in dir. The node config adds to the recipe's CAs, users and kubelet settings.
func checkNode(t *testing.T, dir string) {
	cluster := harness.StartCluster(t)
	config := cluster.NodeConfig(node)
	config.Node.Hostname = "not-the-nodes-name"
	config.Features = []string{"node-problem-detector"}
	config.TrustedCAs = []string{read(t, dir, "team-ca.pem")}
	config.Kubelet.Config = []byte(`{"containerLogMaxSize": "70Mi"}`)
	config.Users = []manifests.User{
		{Name: "ops", Groups: []string{"adm"}},
		{Name: "dev", UID: 4321, Shell: "/bin/sh", Groups: []string{"developers"}, SSHKeys: []string{read(t, dir, "ops.pub")}},
	}
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: dir + "/out/company.raw", Size: 10 << 30}}, FwCfg: harness.FwCfg(t, config)})
	g.Sh(t, "nodebake-agent status --wait")
	cluster.AwaitReady(t, node, g)

	g.Sh(t, "install -m 600 /dev/stdin /run/key <<'EOF'\n"+read(t, dir, "ops")+"EOF")
	g.AwaitUnits(t)
	const ssh = "ssh -n -i /run/key -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error "
	for name, check := range map[string][2]string{
		"a baked user": {
			ssh + "ops@127.0.0.1 'id -u; id -Gn; sudo -n whoami; touch new .config/htop/new .config/htop/htoprc; echo $SHELL'",
			"200100\nops adm systemd-journal\nroot\n/bin/bash",
		},
		"the node's user": {ssh + "dev@127.0.0.1 'id -u; id -Gn; echo $SHELL; sudo -n true 2>/dev/null || echo no sudo'", "4321\ndev developers\n/bin/sh\nno sudo"},
		"accounts":        {"pwck -rq && grpck -r && visudo -cq", ""},
		"timezone":        {"date -d @0 +%H:%M%Z; timedatectl show --value -p Timezone", "01:00CET\nEurope/Berlin"},
		"sysctls":         {"sysctl -n fs.inotify.max_user_instances net.netfilter.nf_conntrack_tcp_be_liberal", "16384\n1"},
		"modules":         {"lsmod | grep -o '^ip_vs[a-z_]*' | sort", "ip_vs\nip_vs_rr"},
		"vendor's agent":  {"systemctl is-active vendor-agent", "active"},
		"no password":     {"grep -rl " + password + " /etc /usr/share/nodebake /var/lib/apt || true", ""},
		"no failed unit":  {"systemctl --failed --no-legend", ""},
		"no drift":        {"nodebake-agent check --quick | cut -c-8", "No drift"},
	} {
		t.Run(name, func(t *testing.T) { g.Expect(t, check[0], check[1]) })
	}
	t.Run("trustedCAs", func(t *testing.T) { checkTrust(t, g, dir) })
	t.Run("kubelet.config", func(t *testing.T) { checkKubelet(t, g, cluster) })
	t.Run("crun", func(t *testing.T) { checkCrun(t, g, cluster, dir) })
	t.Run("the feature", func(t *testing.T) {
		defer func() { t.Log(g.Sh(t, "journalctl --unit=node-problem-detector --lines=8 --output=cat | cut -c-300")) }()
		g.Expect(t, "systemctl is-active node-problem-detector; ls /opt/node-problem-detector", "active\nbin\nconfig\nstart")
		cluster.Kubectl(t, "wait", "--for=condition=KernelDeadlock=False", "--timeout=5m", "node/"+node)
	})
}

// checkTrust has each program fetch from a server under the recipe's CA, the node config's, and neither.
func checkTrust(t *testing.T, g *harness.Guest, dir string) {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	plain := httptest.NewServer(images)
	defer plain.Close()
	fakeregistry.Push(plain.Listener.Addr().String()+"/app:1", fakeregistry.Image("linux/amd64", fakeregistry.Gzip(fakeregistry.File("app", "1"))))

	for ca, trusted := range map[string]bool{"corp": true, "team": true, "stranger": false} {
		server := httptest.NewUnstartedServer(images)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{fakeregistry.Must(tls.LoadX509KeyPair(dir+"/"+ca+".pem", dir+"/"+ca+".key"))}}
		server.StartTLS()
		host := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", vm.HostAddress, 1)
		for _, command := range []string{
			"curl -fsS https://%s/v2/",
			"/usr/lib/apt/apt-helper -o Acquire::Retries=0 download-file https://%s/v2/app/tags/list /tmp/" + ca,
			"crictl --timeout 2m pull %s/app:1",
		} {
			r := g.Try(t, fmt.Sprintf(command, host))
			if (r.ExitCode == 0) != trusted || !trusted && !strings.Contains(r.Output, "certificate") {
				t.Errorf("%s, under the CA %s: exit status %d: %s", command, ca, r.ExitCode, r.Output)
			}
		}
		server.Close()
	}
}

func checkKubelet(t *testing.T, g *harness.Guest, cluster *harness.Cluster) {
	if got := cluster.Kubectl(t, "get", "node", node, "--output=jsonpath={.status.capacity.pods}"); got != "64" {
		t.Errorf("the Node has room for %s pods", got)
	}
	cluster.Kubectl(t, "create", "serviceaccount", "reader")
	cluster.Kubectl(t, "create", "clusterrolebinding", "reader", "--clusterrole=system:kubelet-api-admin", "--serviceaccount=default:reader")
	token := strings.TrimSpace(cluster.Kubectl(t, "create", "token", "reader"))
	g.Expect(t, "curl -sSk --oauth2-bearer "+token+` https://127.0.0.1:10250/configz | grep -oE '"(maxPods|containerLogMaxSize)":[^,]*' | sort`,
		`"containerLogMaxSize":"70Mi"`+"\n"+`"maxPods":64`)
}

func checkCrun(t *testing.T, g *harness.Guest, cluster *harness.Cluster, dir string) {
	cluster.Apply(t, read(t, dir, "cluster.yaml"))
	cluster.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: sleeper}, spec: {nodeName: %s, runtimeClassName: crun,
  automountServiceAccountToken: false, containers: [{name: main, image: %q, imagePullPolicy: Never, command: [/bin/sh, -c, sleep 9999]}]}}`,
		node, harness.Busybox))
	cluster.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=5m", "pod/sleeper")
	// crun cannot read the state of a container that runc has made.
	g.Expect(t, `crun --root /run/containerd/runc/k8s.io state "$(crictl ps --quiet --name main)" | grep -o '"status": "[a-z]*"'`, `"status": "running"`)
}
