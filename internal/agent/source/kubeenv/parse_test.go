package kubeenv

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func minimal(t testing.TB) string {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	encoded := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	return fmt.Sprintf("KUBERNETES_MASTER: 'false'\nKUBERNETES_MASTER_NAME: 10.0.0.2\nKUBE_PROXY_DAEMONSET: 'true'\nCA_CERT: %s\nKUBELET_CERT: %[1]s\nKUBELET_KEY: %[1]s\n", encoded)
}

func TestParse(t *testing.T) {
	n, err := parseAttributes(map[string][]byte{
		"kube-env": []byte(minimal(t) + `KUBERNETES_MASTER_NAME: "fd00::1"
KUBELET_ARGS: --v 2 --node-labels="a=b c" --hostname-override=N1 --experimental-mounter-path=/home/kubernetes/mounter
SERVER_BINARY_TAR_URL: https://example.com/release/v1.33.4/server.tar.gz
DNS_DOMAIN: env.test
DNS_SERVER_IP: 10.0.0.10
NODE_LOCAL_SSDS_EXT: 2,nvme,fs`),
		"kube-master-certs": []byte("MASTER_KEY: hunter2"),
		"kubelet-config":    []byte("clusterDomain: file.test\nmaxPods: 5"),
	})
	if err != nil {
		t.Fatal(err)
	}
	c, warnings := n.config, strings.Join(n.config.Warnings, "\n")
	if c.Cluster.Server != "https://[fd00::1]" || c.Node.Name != "n1" || c.Kubernetes.Version != "1.33.4" ||
		!slices.Equal(c.Kubelet.Flags, []string{"--v=2", "--node-labels=a=b c"}) ||
		!strings.Contains(string(c.Kubelet.Config), `"clusterDNS":["10.0.0.10"],"clusterDomain":"file.test","maxPods":5`) {
		t.Errorf("got %+v with %s", c, c.Kubelet.Config)
	}
	if !strings.Contains(warnings, "--experimental-mounter-path") || !strings.Contains(warnings, ": MASTER_KEY, NODE_LOCAL_SSDS_EXT.") || strings.Contains(warnings, "hunter2") {
		t.Error(warnings)
	}
}

func TestGivenKubeconfig(t *testing.T) {
	for attribute, fetch := range map[string]bool{"kubeconfig": false, "bootstrap-kubeconfig": true} {
		n, err := parseAttributes(map[string][]byte{
			"kube-env": fmt.Appendf(nil, "%sCREATE_BOOTSTRAP_KUBECONFIG: false\nFETCH_BOOTSTRAP_KUBECONFIG: %v", minimal(t), fetch),
			attribute:  []byte("given"),
		})
		if err != nil {
			t.Fatal(err)
		}
		if f := n.config.Files[len(n.config.Files)-1]; f.Path != "/var/lib/kubelet/"+attribute || f.Content != "given" || f.Mode != "0600" || n.bootstraps != fetch {
			t.Errorf("%s: got %+v", attribute, f)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for line, want := range map[string]string{
		"KUBERNETES_MASTER: 'true'":            "control-plane-init",
		"KUBERNETES_MASTER_NAME: a/hunter2":    "KUBERNETES_MASTER_NAME",
		"CA_CERT_BUNDLE: hunter2":              "CA_CERT_BUNDLE",
		"KUBELET_KEY: hunter2":                 "KUBELET_KEY",
		`KUBELET_ARGS: --a="hunter2`:           "quote",
		"CREATE_BOOTSTRAP_KUBECONFIG: 'false'": "kubeconfig is missing",
		"X: [hunter2]":                         "X: want text",
	} {
		if _, err := parseAttributes(map[string][]byte{"kube-env": []byte(minimal(t) + line)}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	base := minimal(f)
	f.Add(`KUBELET_ARGS: --a 'b c'`, "authentication: {webhook: {enabled: true}}")
	f.Fuzz(func(t *testing.T, env, kubelet string) {
		n, err := parseAttributes(map[string][]byte{"kube-env": []byte(base + env), "kubelet-config": []byte(kubelet)})
		if err == nil && !json.Valid(n.config.Kubelet.Config) {
			t.Errorf("kubelet's settings are %q", n.config.Kubelet.Config)
		}
	})
}
