package manifests

import (
	"fmt"
	"strings"
	"testing"
)

func TestKubeletSettingsAreChecked(t *testing.T) {
	const alone = "role: standalone\n"
	for text, want := range map[string][]string{
		alone + "kubelet:\n  config:\n    kubeReserverd: {memory: 500Mi}\n    maxPods: lots\n": {
			`n.yaml:4:5: kubelet.config.kubeReserverd: unknown key; did you mean "kubeReserved"?`,
			"n.yaml:5:14: kubelet.config.maxPods: want a whole number",
		},
		"role: control-plane-init\ncontrolPlane:\n  kubeadmConfig: '{kind: KubeletConfiguration, maxpods: 5}'\n": {
			`controlPlane.kubeadmConfig: document 1: maxpods: unknown key; did you mean "maxPods"?`,
		},
		alone + "kubernetes: {version: \"1.99\"}\nkubelet: {config: {sparkle: true}}\n": {"<nil>"},
	} {
		_, err := ParseNodeConfig("n.yaml", []byte(text))
		for _, part := range want {
			if !strings.Contains(fmt.Sprint(err), part) {
				t.Errorf("%s\ngot %v\nwant %s", text, err, part)
			}
		}
	}
}

func TestNodeNameIsLowerCased(t *testing.T) {
	config, err := ParseNodeConfig("n.yaml", []byte("role: standalone\nnode: {name: Pool-B}\n"))
	if err != nil || config.Node.Name != "pool-b" {
		t.Errorf("got %+v, %v", config, err)
	}
}
