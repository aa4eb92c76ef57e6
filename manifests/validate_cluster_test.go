package manifests

import (
	"fmt"
	"strings"
	"testing"
)

func TestMembership(t *testing.T) {
	hash := "caHash: sha256:" + strings.Repeat("aB", 32)
	cluster := func(fields string) string { return "cluster: {server: 'https://h', " + fields + "}\n" }
	joined := cluster(hash + ", token: " + testToken)
	first := func(fields string) string { return "role: control-plane-init\ncontrolPlane: {" + fields + "}" }
	for text, want := range map[string]string{
		joined: "",
		cluster(hash + ", tokenFrom: {exec: [get, 'a,b']}"):          "",
		"role: control-plane-init\ncluster: {tokenFrom: {file: /t}}": "",
		first(`endpoint: "[::1]:443", certSANs: ["*.a", 10.0.0.1], podSubnet: "10.244.0.0/16,fd00::/56", serviceSubnet: 10.96.0.0/12, addons: [/a]`): "",

		cluster("token: " + testToken):                                                                "cluster.ca: required",
		cluster("caHash: abc, token: " + testToken):                                                   "cluster.caHash: digits",
		cluster(hash + ", ca: x, token: " + testToken):                                                "cluster.caHash: not both",
		cluster(hash + ", token: static-token"):                                                       "cluster.token: kubeadm token",
		cluster(hash + ", token: x, tokenFrom: {file: /t}"):                                           "cluster.tokenFrom: not both",
		cluster(hash + ", tokenFrom: {file: /t, exec: [a]}"):                                          "cluster.tokenFrom: either",
		cluster(hash + ", tokenFrom: {file: t}"):                                                      "cluster.tokenFrom.file: absolute",
		"role: control-plane-join":                                                                    "cluster: required",
		"role: control-plane-init\n" + joined:                                                         "cluster.server: control-plane-init",
		joined + "controlPlane: {endpoint: 'a:1'}":                                                    "controlPlane.endpoint: only for",
		joined + "role: control-plane-join\ncontrolPlane: {addons: [/a]}":                             "controlPlane.addons: control-plane-init",
		first("endpoint: api"):                                                                        "controlPlane.endpoint: HOST:PORT",
		first("certSANs: ['a:1']"):                                                                    "controlPlane.certSANs[0]",
		first("podSubnet: '10.0.0.0/8,11.0.0.0/8'"):                                                   "controlPlane.podSubnet",
		first("serviceSubnet: 10.0.0.0/8"):                                                            "controlPlane.serviceSubnet: /12",
		first("podSubnet: 10.0.0.0/8, serviceSubnet: 10.1.0.0/16"):                                    "controlPlane.serviceSubnet: overlaps",
		first("certificateKey: " + testSecret):                                                        "controlPlane.certificateKey",
		first("kubeadmConfig: '{kind: JoinConfiguration}'"):                                           "controlPlane.kubeadmConfig: InitConfiguration",
		first("kubeadmConfig: '{'"):                                                                   "controlPlane.kubeadmConfig: YAML",
		first("kubeadmConfig: '{kind: InitConfiguration, nodeRegistration: {kubeletExtraArgs: []}}'"): "controlPlane.kubeadmConfig: kubelet.flags",
	} {
		_, err := ParseNodeConfig("n", []byte(text))
		wantAmongProblems(t, text, err, want)
		if strings.Contains(fmt.Sprint(err), testSecret) {
			t.Errorf("a secret is shown: %v", err)
		}
	}
}
