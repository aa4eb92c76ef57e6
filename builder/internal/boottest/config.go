package boottest

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	nodeName = "nodebake-verify"
	podName  = "boottest"
	// With no API server, kubelet's read-only port is the only place to ask it about a pod.
	readOnlyPort = 10255
	healthPort   = 10248
)

// The pod runs the sandbox image, the only one that every image has. It is not
// on the host's network, so it needs the CNI plugins too.
const podFormat = `apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  containers:
    - {name: main, image: %q, imagePullPolicy: Never}
`

// nodeConfig returns the config of a standalone node with one static pod.
func nodeConfig(m *manifests.Manifest) ([]byte, error) {
	if m.SandboxImage == "" || len(m.Kubernetes) == 0 {
		return nil, errors.New("its manifest names no sandbox image or no Kubernetes version")
	}
	return json.Marshal(manifests.NodeConfig{
		APIVersion: manifests.APIVersion,
		Kind:       manifests.KindNode,
		Role:       manifests.RoleStandalone,
		Node:       manifests.Node{Name: nodeName},
		Kubelet: manifests.Kubelet{
			Config: fmt.Appendf(nil, `{"address": "127.0.0.1", "readOnlyPort": %d, "healthzPort": %d}`, readOnlyPort, healthPort),
		},
		Network: manifests.Network{Bridge: "10.244.0.0/24"},
		Files: []manifests.NodeFile{{
			Path:    paths.StaticPodDir + "/nodebake-" + podName + ".yaml",
			Content: fmt.Sprintf(podFormat, podName, m.SandboxImage),
		}},
	})
}
