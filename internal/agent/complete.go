package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Later boots work from these copies, so they need no platform and ignore user data that has changed.
const (
	savedConfig   = paths.StateDir + "/node-config"
	savedIdentity = paths.StateDir + "/identity.json"
)

// identity is what provisioning chose and later boots must not choose anew.
type identity struct {
	// Node is the name in kubelet's certificate.
	Node       string `json:"node"`
	Kubernetes string `json:"kubernetes"`
	// Format is that of the saved config, if it is not a node config.
	Format string `json:"format,omitempty"`
}

const (
	formatCloudConfig = "cloud-config"
	formatKubeEnv     = "kube-env"
)

// complete keeps what later boots need, and only then writes the marker.
func (a *agent) complete(ctx context.Context) error {
	switch {
	case a.input.cloud != nil && a.Host.Exists(paths.ProvisionComplete):
		// The cloud-config came from --target cloud-init, and has saved the node config that it was made from.
		return a.recall(ctx)
	case a.input.cloud != nil:
		a.identity.Format = formatCloudConfig
	case a.input.kubeEnv != nil:
		a.identity.Format = formatKubeEnv
	}
	if err := a.Host.WriteFile(savedConfig, a.userData, 0o600); err != nil {
		return err
	}
	if err := a.Host.WriteFile(savedIdentity, indentJSON(a.identity), 0o644); err != nil {
		return err
	}
	marker := fmt.Sprintf("%s is provisioned with Kubernetes %s\n", a.identity.Node, a.identity.Kubernetes)
	return a.Host.WriteFile(paths.ProvisionComplete, []byte(marker), 0o644)
}

// recall reads what complete kept.
func (a *agent) recall(context.Context) error {
	config, err := a.Host.ReadFile(savedConfig)
	var identity []byte
	if err == nil {
		identity, err = a.Host.ReadFile(savedIdentity)
	}
	if err == nil {
		err = json.Unmarshal(identity, &a.identity)
	}
	var attributes map[string][]byte
	if err == nil && a.identity.Format == formatKubeEnv {
		err = json.Unmarshal(config, &attributes)
	}
	if err != nil {
		return fault.New(fault.ConfigUnreadable, "read what provisioning saved in %s: %w", paths.StateDir, err).
			WithHint("remove " + paths.ProvisionComplete + " and run the agent to provision again")
	}
	a.status.Node, a.status.Kubernetes = a.identity.Node, a.identity.Kubernetes
	switch a.identity.Format {
	case formatCloudConfig:
		return a.useCloudConfig(savedConfig, string(config))
	case formatKubeEnv:
		return a.useKubeEnv(attributes)
	}
	return a.useConfig(platform.UserData{Data: config, Source: savedConfig})
}
