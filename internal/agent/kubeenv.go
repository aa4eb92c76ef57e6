package agent

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/source/kubeenv"
)

func (a *agent) useKubeEnv(attributes map[string][]byte) error {
	node, err := kubeenv.Parse(attributes)
	if err != nil {
		return fault.New(fault.BadConfig, "kube-env is not valid:\n%w", err).WithHint("see docs/reference/user-data.md for what the agent reads of it")
	}
	a.input.kubeEnv, a.config, a.status.Role = node, node.Config, node.Config.Role
	a.secrets = append(a.secrets, node.Secrets...)
	if a.mode != restore {
		for _, warning := range node.Warnings {
			a.notice(warning)
		}
	}
	kept := maps.Clone(attributes)
	maps.DeleteFunc(kept, func(name string, _ []byte) bool {
		return !slices.Contains([]string{"kube-env", "kube-master-certs", "kubelet-config", "kubeconfig", "bootstrap-kubeconfig"}, name)
	})
	a.userData, err = json.Marshal(kept)
	return err
}

func (a *agent) applyKubeEnv(ctx context.Context) error {
	// A retry only waits on: restarting kubelet would not help it.
	if !a.input.kubeletStarted {
		for _, step := range []func(context.Context) error{a.writeFiles, a.writeKubeletConfig, a.startKubeEnvKubelet} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		a.input.kubeletStarted = true
	}
	if !a.Host.Running() || a.Host.DryRun() {
		return nil
	}
	for start := time.Now(); ; {
		err := a.checkKubeEnvNode(ctx)
		if err == nil || !fault.From(err).Retryable {
			return err
		}
		if time.Since(start) > a.pace.patience {
			if exits := a.checkKubeletStays(ctx); exits != nil {
				return exits
			}
			return err
		}
		if err := sleep(ctx, a.pace.poll); err != nil {
			return err
		}
	}
}

func (a *agent) startKubeEnvKubelet(ctx context.Context) error {
	env := "KUBELET_NODEBAKE_ARGS=" + quoteArgs(a.kubeletFlags()) + "\nKUBELET_KUBECONFIG_ARGS=" + quoteArgs(a.input.kubeEnv.KubeconfigFlags) + "\n"
	if err := a.writeEnvFile(kubeletEnv, env); err != nil {
		return err
	}
	if a.mode == restore {
		return a.tellKubelet(ctx, "start")
	}
	return a.tellKubelet(ctx, "restart")
}

// checkKubeEnvNode wants the Node registered or, where kubelet has credentials that the agent cannot use, kubelet healthy.
func (a *agent) checkKubeEnvNode(ctx context.Context) error {
	if !a.input.kubeEnv.Bootstraps {
		if a.healthURL == "" {
			return nil
		}
		return a.checkHealth(ctx)
	}
	if err := a.findCA(ctx); err != nil {
		return err
	}
	api := a.newAPIServer(a.config.Cluster.Server, a.cluster.ca)
	defer api.close()
	if a.Host.Exists(kubeletCert) {
		return a.checkJoined(ctx, api)
	}
	// Even a refusal shows that the server is there, and that the CA is the right one.
	if _, _, err := api.get(ctx, "/version", ""); err != nil {
		return err
	}
	return fault.Retryable(fault.NotRegistered, "the API server answers, but kubelet has no certificate yet").
		WithHint("see \"kubectl get csr\": the user in KUBELET_CERT must be allowed to ask for one, and something must approve it")
}
