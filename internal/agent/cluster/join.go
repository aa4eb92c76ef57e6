package cluster

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
)

// WaitJoined waits until kubelet has traded the token for a certificate and has registered
// the Node. It does not wait for Ready, which may need a CNI that is installed later.
func (c *Connection) WaitJoined(ctx context.Context, service *kubelet.Service, node string) error {
	if c.Host.DryRun() {
		return nil
	}
	if err := c.renewKubeletToken(ctx, service); err != nil {
		return err
	}
	return c.WaitRegistered(ctx, service, node, func(client *Client, readErr error) error {
		if c.FirstMember {
			return fault.Retryable(fault.NotRegistered, "kubelet has not stored its certificate: %w", readErr).WithHint(kubelet.LogHint)
		}
		// kubelet only logs why it gets no certificate, so the agent tries the same credentials.
		if err := client.checkToken(ctx, c.Token); err != nil {
			return err
		}
		return fault.Retryable(fault.NotRegistered, "the API server accepts the token, but kubelet has no certificate yet").
			WithHint(`see "kubectl get csr": the token's group needs the roles system:node-bootstrapper and ` +
				"system:certificates.k8s.io:certificatesigningrequests:nodeclient, and kube-controller-manager must be signing")
	})
}

// WaitRegistered waits until kubelet has registered the Node in this boot.
// While its certificate cannot be read, diagnose gets that error and returns the cause.
func (c *Connection) WaitRegistered(
	ctx context.Context, service *kubelet.Service, node string, diagnose func(*Client, error) error,
) error {
	client := c.NewClient(c.Config.Server, c.CA)
	defer client.Close()
	return service.WaitFor(ctx, func() error {
		cert, err := c.Host.ReadFile(kubelet.CertFile)
		if err != nil {
			return diagnose(client, err)
		}
		return client.checkRegistered(ctx, cert, node, c.Host.BootID())
	})
}
