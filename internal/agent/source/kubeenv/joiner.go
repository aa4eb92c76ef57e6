package kubeenv

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/cluster"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/files"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
)

// joiner starts kubelet with the credentials that the attributes hold.
type joiner struct {
	*node
	started bool
}

func (j *joiner) Start(ctx context.Context, m dialect.Machine) error {
	// A retry of the step only waits again: restarting kubelet would not help.
	if j.started {
		return nil
	}
	if err := files.Write(ctx, m.Host, j.config.Files); err != nil {
		return err
	}
	if err := m.Kubelet.WriteConfig(kubelet.Settings{Node: j.config.Kubelet.Config}); err != nil {
		return err
	}
	if err := m.Kubelet.WriteFlags(m.Node, &j.config.NodeConfig, j.kubeconfigFlags...); err != nil {
		return err
	}
	if err := m.Kubelet.Restart(ctx); err != nil {
		return err
	}
	j.started = true
	return nil
}

// Wait waits for the Node or, where kubelet has credentials that the agent cannot use, until kubelet is healthy.
func (j *joiner) Wait(ctx context.Context, m dialect.Machine) error {
	if !j.bootstraps {
		return m.Kubelet.WaitHealthy(ctx)
	}
	if err := m.Cluster.LoadCA(ctx); err != nil {
		return err
	}
	return m.Cluster.WaitRegistered(ctx, m.Kubelet, m.Node.Name, func(client *cluster.Client, _ error) error {
		// Even a 401 or 403 shows that the server is reachable, and that the CA is the right one.
		if _, err := client.Get(ctx, "/version"); err != nil {
			return err
		}
		return fault.Retryable(fault.NotRegistered, "the API server answers, but kubelet has no certificate yet").
			WithHint(`see "kubectl get csr": the user in KUBELET_CERT must be allowed to ask for one, and something must approve it`)
	})
}

func (j *joiner) Resume(ctx context.Context, m dialect.Machine) error {
	if err := m.Kubelet.WriteFlags(m.Node, &j.config.NodeConfig, j.kubeconfigFlags...); err != nil {
		return err
	}
	return m.Kubelet.Start(ctx)
}

// Joined is true because provisioning does not end before Wait has succeeded.
func (*joiner) Joined(*host.Host) bool { return true }
