//go:build e2e && slow

// Package hardened checks the stock recipe of that name on nodes that have joined. The numbers are those in docs/reference/hardening.md.
package hardened

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

var (
	//go:embed lax-kubelet.yaml
	laxKubelet string
	//go:embed join.yaml
	cloudConfig string
)

func TestMain(m *testing.M) { harness.Isolate(m) }

func TestHardenedNode(t *testing.T) {
	recipe := harness.Stock(t, "hardened")
	image := harness.Build(t, recipe+"\nimages: ["+harness.Busybox+"]\n")
	cluster := harness.StartKubeadmCluster(t, "")
	cluster.Kubectl(t, "patch", "configmap", "kubelet-config", "--namespace=kube-system", "--patch", fmt.Sprintf(`{"data": {"kubelet": %s}}`, harness.JSON(t, laxKubelet)))
	cluster.Kubectl(t, "create", "serviceaccount", "auditor")
	cluster.Kubectl(t, "create", "clusterrolebinding", "auditor", "--clusterrole=system:kubelet-api-admin", "--serviceaccount=default:auditor")

	join := func(t *testing.T, node string, userData []byte) *harness.Guest {
		g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: image.Raw, Size: 10 << 30}}, FwCfg: map[string][]byte{paths.FwCfgName: userData}})
		g.Sh(t, "nodebake-agent status --wait")
		cluster.AwaitReady(t, node, g)
		t.Run("files", func(t *testing.T) { checkFiles(t, g) })
		t.Run("kubelet's settings", func(t *testing.T) { checkSettings(t, g, cluster) })
		t.Run("kubelet's API", func(t *testing.T) { checkAPI(t, g, cluster) })
		t.Run("pod", func(t *testing.T) {
			if got := cluster.RunPod(t, harness.Pod{Node: node, Script: "echo $(grep Seccomp: /proc/self/status)"}); got != "Seccomp: 2" {
				t.Errorf("4.2.14: the pod has %q", got)
			}
		})
		return g
	}
	t.Run("node config", func(t *testing.T) {
		g := join(t, "by-agent", harness.JSON(t, cluster.NodeConfig("by-agent")))
		t.Run("sshd", func(t *testing.T) { checkSSH(t, g) })
		t.Run("auditd", func(t *testing.T) { checkAudit(t, g, recipe) })
		g.Expect(t, "systemctl --failed --no-legend", "")
	})
	t.Run("cloud-config with kubeadm", func(t *testing.T) {
		join(t, "by-kubeadm", []byte(strings.NewReplacer("$ENDPOINT", cluster.Endpoint(), "$TOKEN", harness.Token, "$HASH", cluster.CAHash).Replace(cloudConfig)))
	})
}

func checkFiles(t *testing.T, g *harness.Guest) {
	for files, mode := range map[string]string{
		"$(systemctl show --value -p FragmentPath -p DropInPaths kubelet)":                           "600", // 4.1.1, 4.1.2
		"/etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/{kubelet-client-current.pem,kubelet.key}": "600", // 4.1.5, 4.1.6
		"/etc/kubernetes/pki/ca.crt":   "644", // 4.1.7, 4.1.8
		"/var/lib/kubelet/config.yaml": "600", // 4.1.9, 4.1.10
	} {
		g.Expect(t, "stat -L -c '%a %U:%G' "+files+" | sort -u", mode+" root:root")
	}
}

// askKubelet is the start of a command that sends a service account's token to kubelet.
func askKubelet(t *testing.T, cluster *harness.Cluster, account string) string {
	return "curl -sSk -H 'Authorization: Bearer " + strings.TrimSpace(cluster.Kubectl(t, "create", "token", account)) + "' "
}

const configz = "https://127.0.0.1:10250/configz"

func checkSettings(t *testing.T, g *harness.Guest, cluster *harness.Cluster) {
	var live struct{ KubeletConfig map[string]json.RawMessage }
	text := g.Sh(t, askKubelet(t, cluster, "auditor")+configz)
	if err := json.Unmarshal([]byte(text), &live); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	for _, c := range []struct{ control, key, want string }{
		{"the cluster's own", "maxPods", `^77$`},
		{"4.2.1", "authentication", `"anonymous":{"enabled":false}`},
		{"4.2.2", "authorization", `"mode":"Webhook"`},
		{"4.2.3", "authentication", `"clientCAFile":"/etc/kubernetes/pki/ca.crt"`},
		{"4.2.4", "readOnlyPort", `^$`}, // kubelet leaves a zero out
		{"4.2.5", "streamingConnectionIdleTimeout", `"5m0s"`},
		{"4.2.6", "makeIPTablesUtilChains", `true`},
		{"4.2.8", "eventRecordQPS", `^50$`},
		{"4.2.10", "rotateCertificates", `true`},
		{"4.2.11", "featureGates", `"RotateKubeletServerCertificate":true`},
		{"4.2.12", "tlsCipherSuites", `^\[("TLS_ECDHE_\w+_GCM_SHA\d+",?){4}\]$`},
		{"4.2.12", "tlsMinVersion", `"VersionTLS12"`},
		{"4.2.13", "podPidsLimit", `^4096$`},
		{"4.2.14", "seccompDefault", `true`},
		{"beyond the benchmark", "protectKernelDefaults", `true`},
	} {
		if got := live.KubeletConfig[c.key]; !regexp.MustCompile(c.want).Match(got) {
			t.Errorf("%s: %s is %s, which does not match %s", c.control, c.key, got, c.want)
		}
	}
}

func checkAPI(t *testing.T, g *harness.Guest, cluster *harness.Cluster) {
	const status = "-o /dev/null -w '%{http_code}' " + configz
	g.Expect(t, "curl -sSk "+status, "401")
	g.Expect(t, askKubelet(t, cluster, "default")+status, "403")
	g.Expect(t, "ss -Hltn sport = :10255", "")
	const tls12 = "curl -sk -o /dev/null --tls-max 1.2 " + configz + " --ciphers "
	g.Expect(t, tls12+"ECDHE-RSA-AES128-GCM-SHA256; echo $?", "0")
	g.Expect(t, tls12+"ECDHE-RSA-AES128-SHA || echo $?", "35") // a failed handshake
}

func checkSSH(t *testing.T, g *harness.Guest) {
	g.AwaitUnits(t)
	wantLines(t, g.Sh(t, "sshd -T"), "permitrootlogin no", "authenticationmethods publickey", "passwordauthentication no", "kbdinteractiveauthentication no",
		"maxauthtries 4", "logingracetime 30", "clientaliveinterval 60", "clientalivecountmax 3", "disableforwarding yes", "allowtcpforwarding no",
		"allowstreamlocalforwarding no", "allowagentforwarding no", "x11forwarding no", "permituserrc no", "loglevel VERBOSE",
		"ciphers aes256-gcm@openssh.com,aes128-gcm@openssh.com,aes256-ctr", "macs hmac-sha2-512-etm@openssh.com,hmac-sha2-256-etm@openssh.com")
	g.Expect(t, "stat -c '%a %U' /etc/ssh/sshd_config", "600 root")

	g.Sh(t, `ssh-keygen -q -t ed25519 -N '' -f /root/key; useradd -m ops; echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops
		install -D -m 644 /root/key.pub /home/ops/.ssh/authorized_keys; install -D -m 644 /root/key.pub /root/.ssh/authorized_keys`)
	const ssh = "ssh -n -i /root/key -o BatchMode=yes -o StrictHostKeyChecking=no -o LogLevel=error "
	g.Expect(t, ssh+"ops@127.0.0.1 sudo whoami", "root")
	g.Sh(t, "grep -q 'comm=\"whoami\".*key=\"root-commands\"' /var/log/audit/audit.log")
	for command, denial := range map[string]string{
		"root@127.0.0.1 true": "Permission denied",
		"-o ExitOnForwardFailure=yes -R 2222:127.0.0.1:22 ops@127.0.0.1 true": "forwarding failed",
	} {
		if r := g.Try(t, ssh+command); r.ExitCode == 0 || !strings.Contains(r.Output, denial) {
			t.Errorf("ssh %s: exit status %d: %s", command, r.ExitCode, r.Output)
		}
	}
}

func checkAudit(t *testing.T, g *harness.Guest, recipe string) {
	g.Expect(t, "systemctl is-active auditd", "active")
	wantLines(t, g.Sh(t, "auditctl -s"), "enabled 2", "lost 0")
	loaded := g.Sh(t, "auditctl -l")
	t.Log("\n" + loaded)
	rules := regexp.MustCompile(`(?m)^ *(-[wa] .*)$`).FindAllStringSubmatch(recipe, -1)
	if len(rules) == 0 || len(rules) != strings.Count(loaded, "\n")+1 {
		t.Errorf("the recipe has %d rules", len(rules))
	}
	for _, rule := range rules {
		// The kernel gives the other kind back in its own words.
		if strings.HasPrefix(rule[1], "-w") {
			wantLines(t, loaded, rule[1])
		}
	}
	g.Sh(t, "touch /usr/bin/planted /etc/containerd/planted; chmod u+w /var/lib/kubelet/config.yaml; modprobe dummy")
	for key, trace := range map[string]string{"programs": "/usr/bin/planted", "runtime": "/etc/containerd/planted", "kubernetes": `comm="chmod"`, "modules": `name="dummy"`} {
		harness.Eventually(t, "the audit record of "+trace, func() error {
			if r := g.Try(t, "ausearch --input-logs --key "+key); !strings.Contains(r.Output, trace) {
				return fmt.Errorf("the key %s has only: %.2000s", key, r.Output)
			}
			return nil
		})
	}
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains("\n"+text+"\n", "\n"+line+"\n") {
			t.Errorf("no line is %q in:\n%s", line, text)
		}
	}
}
