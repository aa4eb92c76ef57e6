package manifests

import (
	"fmt"
	"strings"
	"testing"
)

func TestBadNodeConfigs(t *testing.T) {
	cluster := func(server, token string) string {
		return fmt.Sprintf("cluster: {server: %q, ca: %q, token: %q}", server, testCA(t), token)
	}
	const alone = "role: standalone\n"
	cases := [][2]string{
		{"node: {}", "cluster: required"},
		{"rol: standalone", "rol: unknown key"},
		{"role: master", "role"},
		{"kind: Image\nname: a", "kind: not Image"},
		{alone + cluster("https://h", testToken), "cluster: standalone"},
		{cluster("http://h", testToken), "cluster.server: starts with https://"},
		{cluster("https://u:p@h", testToken), "cluster.server: no user"},
		{cluster("https://h", ""), "cluster.token: required"},
		{cluster("https://h", testToken[:20]), "cluster.token: kubeadm token"},
		{cluster("https://h", testToken+"0"), "cluster.token: kubeadm token"},
		{cluster("https://h", "${TOKEN}"), "cluster.token: kubeadm token"},
		{`cluster: {server: "https://h", ca: nonsense, token: static-token}`, "cluster.ca"},
		{alone + "node: {name: Node_1}", "node.name"},
		{alone + "node: {name: " + strings.Repeat("a", 64) + "}", "node.name"},
		{alone + "node: {hostname: a_b}", "node.hostname"},
		{alone + "node: {ip: [10.0.0.5/24]}", "node.ip[0]: prefix"},
		{alone + "node: {ip: [127.0.0.1]}", "node.ip[0]: kubelet refuses"},
		{alone + `node: {ip: [10.0.0.5, "::"]}`, "node.ip[1]: kubelet refuses"},
		{alone + "node: {ip: [10.0.0.5, 10.0.0.6]}", "node.ip[1]: at most"},
		{alone + "node: {labels: {a/b/c: d}}", "node.labels.a/b/c: key of the form"},
		{alone + `node: {labels: {a: "b,c=d"}}`, "node.labels.a: value"},
		{alone + `node: {labels: {node-role.kubernetes.io/worker: ""}}`, "node.labels.node-role.kubernetes.io/worker: may not"},
		{alone + "node: {labels: {k8s.io/a: b}}", "node.labels.k8s.io/a: may not"},
		{alone + "node: {taints: [a=b]}", "node.taints[0]: EFFECT"},
		{alone + `node: {taints: ["=b:NoSchedule"]}`, "node.taints[0]: key of the form"},
		{alone + `node: {taints: ["a=b=c:NoSchedule"]}`, "node.taints[0]: value"},
		{alone + `node: {taints: ["a=b:NoSchedule", "a=c:NoSchedule"]}`, "node.taints[1]: duplicate"},
		{alone + "kubernetes: {version: 1.3}", "kubernetes.version: 1.29"},
		{alone + "kubernetes: {version: latest}", "kubernetes.version: such as"},
		{alone + "kubelet: {config: {kind: Pod}}", "kubelet.config.kind"},
		{alone + "kubelet: {flags: [--v 2]}", "kubelet.flags[0]: one flag"},
		{alone + `kubelet: {flags: ["--v=2\rA=b"]}`, "kubelet.flags[0]: one flag"},
		{alone + "kubelet: {flags: [--feature-gates=A=true,B=true]}", "kubelet.flags[0]: comma"},
		{alone + "network: {bridge: cni0}", "network.bridge: subnet such as"},
		{alone + "network: {bridge: 10.244.0.1/24}", "network.bridge: first address"},
		{alone + "network: {bridge: 127.0.0.0/8}", "network.bridge: unicast"},
		{alone + "network: {bridge: 10.244.0.0/31}", "network.bridge: small"},
		{alone + "files: [{path: /a}]", "files[0].content: required"},
		{alone + "files: [{path: a, content: a}]", "files[0].path: absolute"},
		{alone + "files: [{path: /a, content: a, mode: rw}]", "files[0].mode"},
		{alone + "files: [{path: /a, content: a}, {path: /a, content: b}]", "files[1]: duplicate"},
		{alone + "requireBaked: false", "requireBaked: bundle"},
		{alone + "bundle: {urls: [https://a/b], sha256: " + strings.Repeat("a", 64) + "}", "bundle: requireBaked"},
		{alone + "requireBaked: false\nbundle: {urls: [https://a/b]}", "bundle.sha256: required"},
		{alone + "requireBaked: false\nbundle: {urls: [https://a/b], sha256: abc}", "bundle.sha256: 64"},
		{alone + "requireBaked: false\nbundle: {sha256: " + strings.Repeat("a", 64) + "}", "bundle.urls: required"},
		{alone + "requireBaked: false\nbundle: {urls: [/b], sha256: " + strings.Repeat("a", 64) + "}", "bundle.urls[0]: starts with"},
	}
	for _, c := range cases {
		_, err := ParseNodeConfig("f", []byte(c[0]))
		wantProblem(t, c[0], err, c[1])
	}
}

func TestKubeletConfigIsValidated(t *testing.T) {
	parse := func(text string) error {
		_, err := ParseNodeConfig("n.yaml", []byte(text))
		return err
	}
	wantProblemsAt(t, parse("role: standalone\nkubelet:\n  config:\n    kubeReserverd: {memory: 500Mi}\n    maxPods: lots\n"),
		`n.yaml:4:5: kubelet.config.kubeReserverd: "kubeReserved"`,
		"n.yaml:5:14: kubelet.config.maxPods",
	)
	wantProblemsAt(t, parse("role: control-plane-init\ncontrolPlane:\n  kubeadmConfig: '{kind: KubeletConfiguration, maxpods: 5}'\n"),
		"n.yaml:3:18: controlPlane.kubeadmConfig: document 1: maxpods",
	)
	// A release that is newer than the table of fields may have any key.
	if err := parse("role: standalone\nkubernetes: {version: \"1.99\"}\nkubelet: {config: {sparkle: true}}\n"); err != nil {
		t.Error(err)
	}
}
