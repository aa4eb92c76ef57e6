package manifests

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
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

func TestBadNodeConfigs(t *testing.T) {
	cluster := func(server, token string) string {
		return fmt.Sprintf("cluster: {server: %q, ca: %q, token: %q}", server, testCA(t), token)
	}
	const alone = "role: standalone\n"
	cases := [][2]string{
		{"node: {}", "cluster: is required"},
		{"rol: standalone", "rol: unknown key"},
		{"role: master", "role: want one of worker"},
		{"kind: Image\nname: a", "kind: want a document of kind Node here, not Image"},
		{alone + cluster("https://h", testToken), "cluster: a node with role standalone joins no cluster"},
		{cluster("http://h", testToken), "cluster.server: want a URL that starts with https://"},
		{cluster("https://u:p@h", testToken), "cluster.server: want https://HOST[:PORT]"},
		{cluster("https://h", ""), "cluster.token: is required"},
		{cluster("https://h", testToken[:20]), "cluster.token: want a token"},
		{cluster("https://h", testToken+"0"), "cluster.token: want a token"},
		{cluster("https://h", "${TOKEN}"), "cluster.token: want a token"},
		{`cluster: {server: "https://h", ca: nonsense, token: static-token}`, "cluster.ca: "},
		{alone + "node: {name: Node_1}", "node.name: "},
		{alone + "node: {name: " + strings.Repeat("a", 64) + "}", "node.name: "},
		{alone + "node: {hostname: a_b}", "node.hostname: "},
		{alone + "node: {ip: [10.0.0.5/24]}", "node.ip[0]: want one IP address"},
		{alone + "node: {ip: [127.0.0.1]}", "node.ip[0]: kubelet refuses"},
		{alone + `node: {ip: [10.0.0.5, "::"]}`, "node.ip[1]: kubelet refuses"},
		{alone + "node: {ip: [10.0.0.5, 10.0.0.6]}", "node.ip[1]: kubelet takes at most"},
		{alone + "node: {labels: {a/b/c: d}}", "node.labels.a/b/c: want a key"},
		{alone + `node: {labels: {a: "b,c=d"}}`, "node.labels.a: want as its value"},
		{alone + `node: {labels: {node-role.kubernetes.io/worker: ""}}`, "node.labels.node-role.kubernetes.io/worker: kubelet may not set"},
		{alone + "node: {labels: {k8s.io/a: b}}", "node.labels.k8s.io/a: kubelet may not set"},
		{alone + "node: {taints: [a=b]}", "node.taints[0]: want KEY=VALUE:EFFECT"},
		{alone + `node: {taints: ["=b:NoSchedule"]}`, "node.taints[0]: want a key"},
		{alone + `node: {taints: ["a=b=c:NoSchedule"]}`, "node.taints[0]: want as its value"},
		{alone + `node: {taints: ["a=b:NoSchedule", "a=c:NoSchedule"]}`, "node.taints[1]: duplicate"},
		{alone + "kubernetes: {version: 1.3}", "kubernetes.version: want Kubernetes 1.29"},
		{alone + "kubernetes: {version: latest}", "kubernetes.version: want a version"},
		{alone + "kubelet: {config: {kind: Pod}}", "kubelet.config.kind: want KubeletConfiguration"},
		{alone + "kubelet: {flags: [--v 2]}", "kubelet.flags[0]: want one flag"},
		{alone + `kubelet: {flags: ["--v=2\rA=b"]}`, "kubelet.flags[0]: want one flag"},
		{alone + "kubelet: {flags: [--feature-gates=A=true,B=true]}", "kubelet.flags[0]: the comma"},
		{alone + "network: {bridge: cni0}", "network.bridge: want a subnet"},
		{alone + "network: {bridge: 10.244.0.1/24}", "network.bridge: want the subnet's first address"},
		{alone + "network: {bridge: 127.0.0.0/8}", "network.bridge: want a subnet of unicast"},
		{alone + "network: {bridge: 10.244.0.0/31}", "network.bridge: the subnet is too small"},
		{alone + "files: [{path: /a}]", "files[0].content: is required"},
		{alone + "files: [{path: a, content: a}]", "files[0].path: want an absolute path"},
		{alone + "files: [{path: /a, content: a, mode: rw}]", "files[0].mode: "},
		{alone + "files: [{path: /a, content: a}, {path: /a, content: b}]", "files[1]: duplicate"},
		{alone + "requireBaked: false", "requireBaked: false needs a bundle"},
		{alone + "bundle: {urls: [https://a/b], sha256: " + strings.Repeat("a", 64) + "}", "bundle: is installed only with requireBaked: false"},
		{alone + "requireBaked: false\nbundle: {urls: [https://a/b]}", "bundle.sha256: is required"},
		{alone + "requireBaked: false\nbundle: {urls: [https://a/b], sha256: abc}", "bundle.sha256: want 64"},
		{alone + "requireBaked: false\nbundle: {sha256: " + strings.Repeat("a", 64) + "}", "bundle.urls: is required"},
		{alone + "requireBaked: false\nbundle: {urls: [/b], sha256: " + strings.Repeat("a", 64) + "}", "bundle.urls[0]: want a URL"},
	}
	for _, c := range cases {
		_, err := ParseNodeConfig("f", []byte(c[0]))
		wantOneProblem(t, c[0], err, c[1])
	}
}

// The token is put at every offset of a config in turn, and the config is damaged at every offset.
func TestErrorsNeverShowTheToken(t *testing.T) {
	refused := 0
	for _, config := range []string{
		strings.Replace(workerConfig(t), strings.ReplaceAll(testCA(t), "\n", "\n    "), "x", 1),
		"{cluster: {token: " + testToken + ", server: a}, registries: [{password: " + testSecret + "}]}",
	} {
		for i := range len(config) {
			variants := []string{config[:i], config[:i] + config[i+1:]}
			for _, insert := range []string{testToken, " " + testToken + " ", "*", "&", "!", ":", `"`, "\n", "\t", ",", "{", "%", "|"} {
				variants = append(variants, config[:i]+insert+config[i:])
			}
			for _, text := range variants {
				if _, err := ParseNodeConfig("f", []byte(text)); err != nil {
					refused++
					if strings.Contains(err.Error(), testSecret) {
						t.Fatalf("%s\ngives\n%v", text, err)
					}
				}
			}
		}
	}
	if refused == 0 {
		t.Fatal("no variant was refused")
	}
}

// FuzzParse checks that any input gives either located problems, or a document
// that reads back the same from its own JSON.
func FuzzParse(f *testing.F) {
	for _, name := range StockNames() {
		data, err := Stock(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(workerConfig(f)))
	f.Add([]byte("role: standalone\nkubelet: {config: &a {b: [1, x]}}\nnode: {labels: {<<: {a: b}}}"))
	f.Add([]byte(recipeWith("images: [a, {ref: b}]\nfiles: [&f {path: /a, content: a}, {<<: *f, path: /b}]\ndisk: {size: 8G}")))
	f.Fuzz(func(t *testing.T, data []byte) {
		roundTrip(t, data, ParseRecipe)
		roundTrip(t, data, ParseNodeConfig)
	})
}

func roundTrip[T any](t *testing.T, data []byte, parse func(string, []byte) (*T, error)) {
	doc, err := parse("f", data)
	for _, p := range problemsOf(t, err) {
		if p.File != "f" || p.Line < 1 || p.Column < 1 || p.Message == "" || hasControl(p.String()) {
			t.Fatalf("malformed problem %#v", p)
		}
	}
	if err != nil {
		return
	}
	// encoding/json leaves some invisible characters raw, which the parser wants escaped.
	var first bytes.Buffer
	for _, r := range asJSON(t, doc) {
		if r >= 0x7F && r <= 0xFFFF {
			fmt.Fprintf(&first, `\u%04x`, r)
		} else {
			first.WriteRune(r)
		}
	}
	again, err := parse("f", first.Bytes())
	if err != nil || asJSON(t, again) != asJSON(t, doc) {
		t.Fatalf("%s\nreads back as\n%s, %v", &first, asJSON(t, again), err)
	}
}
