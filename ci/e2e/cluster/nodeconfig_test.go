//go:build e2e && slow && linux

package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

// TestNodeConfig needs no guest.
func TestNodeConfig(t *testing.T) {
	c := harness.StartKubeadmCluster(t, "")
	tokens := func() string { return c.Kubectl(t, "get", "secrets", "--namespace=kube-system", "--output=name") }
	expiry := func(config *manifests.NodeConfig) string {
		return c.Kubectl(t, "get", "secret", "--namespace=kube-system", "bootstrap-token-"+config.Cluster.Token[:6],
			"--output=go-template={{with .data.expiration}}{{base64decode .}}{{end}}")
	}
	const member = "role: control-plane-join\n"

	t.Run("a worker", func(t *testing.T) {
		r := nodeConfig(t, c, []byte("kubernetes: {version: 1.30}\nfiles: [{path: /x, mode: 0644, content: \"a\\n b\"}]\n"), "--ttl", "720h")
		config := parse(t, r)
		if config.Cluster.Server != c.Join.Server || config.Kubernetes.Version != "1.30" || config.Files[0] != (manifests.NodeFile{Path: "/x", Mode: "0644", Content: "a\n b"}) {
			t.Errorf("got %+v", config)
		}
		if at, err := time.Parse(time.RFC3339, expiry(config)); err != nil || time.Until(at).Round(time.Hour) != 720*time.Hour {
			t.Errorf("the token expires at %v: %v", at, err)
		}
		wantIn(t, r.Stderr, "expires at "+expiry(config))
		if strings.Contains(r.Stderr, "warning") || strings.Contains(r.Stderr, config.Cluster.Token[7:]) {
			t.Errorf("stderr has a warning or the secret: %s", r.Stderr)
		}
	})
	t.Run("warnings, and a token forever", func(t *testing.T) {
		r := nodeConfig(t, c, []byte("cluster: {server: 'https://localhost:1'}\nnode: {name: n}\nfiles: [{path: /x, content: "+strings.Repeat("x", 20_000)+"}]\n"), "--ttl", "0")
		wantIn(t, r.Stderr, "never expires", "AWS takes at most 16384", "not for a group", "no other machine can reach")
		if at := expiry(parse(t, r)); at != "" || strings.Contains(r.Stderr, "Azure") {
			t.Errorf("the token expires at %q: %s", at, r.Stderr)
		}
	})
	t.Run("a failure leaves no token", func(t *testing.T) {
		before, other := tokens(), t.TempDir()
		if err := os.CopyFS(other, os.DirFS(c.PKI)); err != nil || os.Rename(other+"/etcd/ca.crt", other+"/ca.crt") != nil || os.Link(other+"/ca.crt", other+"/etcd/ca.crt") != nil {
			t.Fatal("copy the certificates:", err)
		}
		for want, r := range map[string]testenv.Result{
			"2 base.yaml: node.name: want": nodeConfig(t, c, []byte("node: {name: a_b}")),
			"2 no other role joins":        nodeConfig(t, c, []byte("role: standalone")),
			"1 which no API serves":        nodeConfig(t, c, []byte(member), "--certs-dir", t.TempDir()),
			"1 is not this cluster's CA":   nodeConfig(t, c, []byte(member), "--certs-dir", other),
		} {
			if fmt.Sprint(r.ExitCode) != want[:1] || !strings.Contains(r.Stderr, want[2:]) || r.Stdout != "" {
				t.Errorf("want %q, got %v", want, r)
			}
		}
		if after := tokens(); after != before {
			t.Errorf("the secrets were %s and are %s", before, after)
		}
	})
	t.Run("an earlier upload serves whoever has its key", func(t *testing.T) {
		first := nodeConfig(t, c, []byte(member), "--certs-dir", c.PKI)
		a, b := parse(t, first), parse(t, nodeConfig(t, c, []byte(first.Stdout)))
		if a.ControlPlane.CertificateKey != b.ControlPlane.CertificateKey || a.Cluster.Token == b.Cluster.Token {
			t.Error("want the same key and another token")
		}
		wantIn(t, c.Kubectl(t, "get", "secret", "--namespace=kube-system", "kubeadm-certs", "--output=jsonpath={.metadata.ownerReferences}"), a.Cluster.Token[:6], b.Cluster.Token[:6])
		wantIn(t, nodeConfig(t, c, []byte(member), "--certs-dir", c.PKI).Stderr, "stop working")
	})
	t.Run("a credential plugin", func(t *testing.T) {
		c.Kubectl(t, "create", "clusterrolebinding", "plugin", "--clusterrole=cluster-admin", "--serviceaccount=default:default")
		credential := fmt.Sprintf(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": %q}}`,
			strings.TrimSpace(c.Kubectl(t, "create", "token", "default")))
		var config map[string]any
		if err := json.Unmarshal([]byte(c.Kubectl(t, "config", "view", "--flatten", "--output=json")), &config); err != nil {
			t.Fatal(err)
		}
		config["users"] = json.RawMessage(fmt.Sprintf(`[{"name": "admin", "user": {"exec":
			{"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "echo", "args": [%q]}}}]`, credential))
		name := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(name, harness.JSON(t, config), 0o600); err != nil {
			t.Fatal(err)
		}
		made := parse(t, harness.Nodebake(t, t.TempDir(), "node-config", "--kubeconfig", name))
		wantIn(t, tokens(), made.Cluster.Token[:6])
	})
}
