package manifests

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"
)

const (
	testSecret = "s3cr3ts3cr3t0123"
	testToken  = "abcdef." + testSecret
)

func testCA(t testing.TB) string {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func workerConfig(t testing.TB) string {
	return `cluster:
  server: https://api.example.com:6443
  token: ` + testToken + `
  ca: |
    ` + strings.ReplaceAll(testCA(t), "\n", "\n    ") + `
node:
  name: n1.example
  hostname: N1
  ip: [10.0.0.5, "fd00::5"]
  labels: {pool: 007, spot: true, node.kubernetes.io/a: "", topology.kubernetes.io/zone: z}
  taints: ["a.example/gpu=yes:NoSchedule", "b:NoExecute"]
kubernetes: {version: 1.30}
kubelet:
  config: {maxPods: 200, failSwapOn: no, evictionHard: {memory.available: 5%}}
  flags: [--v=2, --fail-swap-on]
network: {bridge: 10.244.0.0/24}
files: [{path: /etc/x, content: "", mode: 0600}]
requireBaked: true
`
}

func TestWorkerConfig(t *testing.T) {
	want := `{"apiVersion":"nodebake/v1","kind":"Node","role":"worker",` +
		`"cluster":{"server":"https://api.example.com:6443","ca":` + asJSON(t, testCA(t)) + `,"token":"` + testToken + `"},` +
		`"node":{"name":"n1.example","hostname":"N1","ip":["10.0.0.5","fd00::5"],` +
		`"labels":{"node.kubernetes.io/a":"","pool":"007","spot":"true","topology.kubernetes.io/zone":"z"},` +
		`"taints":["a.example/gpu=yes:NoSchedule","b:NoExecute"]},"kubernetes":{"version":"1.30"},` +
		`"kubelet":{"config":{"evictionHard":{"memory.available":"5%"},"failSwapOn":false,"maxPods":200},"flags":["--v=2","--fail-swap-on"]},` +
		`"network":{"bridge":"10.244.0.0/24"},"files":[{"path":"/etc/x","content":"","mode":"0600"}],"requireBaked":true}`
	for name, text := range map[string]string{
		"YAML":          workerConfig(t),
		"Windows":       "\uFEFF" + strings.ReplaceAll(workerConfig(t), "\n", "\r\n"),
		"token after |": strings.Replace(workerConfig(t), "token: ", "token: |\n    ", 1),
		"JSON":          want,
	} {
		n, err := ParseNodeConfig("f", []byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := asJSON(t, n); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
		const taints = `[{"key":"a.example/gpu","value":"yes","effect":"NoSchedule"},{"key":"b","effect":"NoExecute"}]`
		if got := asJSON(t, n.Node.ParsedTaints()); got != taints {
			t.Errorf("%s: taints %s", name, got)
		}
		if mode, set := n.Files[0].Perm(); mode != 0o600 || !set {
			t.Errorf("%s: mode %o, %t", name, mode, set)
		}
	}
}

func TestCAPEM(t *testing.T) {
	ca := testCA(t)
	encoded := base64.StdEncoding.EncodeToString([]byte(ca))
	for text, want := range map[string]string{
		ca:                                       ca,
		ca + "\n" + ca:                           ca + ca,
		encoded:                                  ca,
		encoded[:76] + " " + encoded[76:] + "\n": ca,

		strings.ReplaceAll(ca, "\n", " "):                    "",
		ca + ca[:len(ca)/2]:                                  "",
		strings.Replace(ca, "\nM", "\n!", 1) + ca:            "",
		strings.Replace(ca, "\nM", "\nA", 1):                 "",
		strings.ReplaceAll(ca, "CERTIFICATE", "PRIVATE KEY"): "",
		"aGVsbG8=":               "",
		"/etc/kubernetes/ca.crt": "",
	} {
		if got, err := (Cluster{CA: text}).CAPEM(); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestNodeNameIsLowerCased(t *testing.T) {
	config, err := ParseNodeConfig("n.yaml", []byte("role: standalone\nnode: {name: Pool-B}\n"))
	if err != nil || config.Node.Name != "pool-b" {
		t.Errorf("got %+v, %v", config, err)
	}
}

func TestBundleDigestIsLowerCased(t *testing.T) {
	text := "role: standalone\nrequireBaked: false\nbundle: {urls: [https://a/b], sha256: " + strings.Repeat("AB", 32) + "}"
	mustFitSchema(t, "node-config", text)
	config, err := ParseNodeConfig("n.yaml", []byte(text))
	if err != nil || config.Bundle.SHA256 != strings.Repeat("ab", 32) {
		t.Errorf("got %+v, %v", config, err)
	}
}
