package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
)

// kubeletCert is where kubelet keeps the certificate and key that TLS bootstrap gave it.
const kubeletCert = kubeletDir + "/pki/kubelet-client-current.pem"

// awaitKubelet waits until kubelet has its certificate and has registered the
// Node or, without a cluster, is healthy. Being Ready may take a CNI that comes later.
func (a *agent) awaitKubelet(ctx context.Context) error {
	if a.Host.DryRun() {
		return nil
	}
	check := a.checkHealth
	if !a.standalone() {
		if err := a.renewToken(ctx); err != nil {
			return err
		}
		api := a.newAPIServer(a.ownServer(), a.cluster.ca)
		defer api.close()
		check = func(ctx context.Context) error { return a.checkJoined(ctx, api) }
	}
	for start := time.Now(); ; {
		err := check(ctx)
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

// ownServer is the API server that this node's kubelet first talks to.
func (a *agent) ownServer() string {
	if a.firstMember() {
		return a.cluster.kubeadm.LocalServer
	}
	return a.config.Cluster.Server
}

func (a *agent) checkJoined(ctx context.Context, api *apiServer) error {
	cert, err := a.Host.ReadFile(kubeletCert)
	if err != nil && a.firstMember() {
		return fault.Retryable(fault.NotRegistered, "kubelet has not stored its certificate: %w", err).WithHint(kubeletLogHint)
	}
	if err != nil {
		// kubelet only logs why it gets no certificate, so the agent tries the same way in.
		if err := api.checkToken(ctx, a.cluster.token); err != nil {
			return err
		}
		return fault.Retryable(fault.NotRegistered, "the API server takes the token, but kubelet has no certificate yet").
			WithHint("see \"kubectl get csr\": the token's group needs the roles system:node-bootstrapper and " +
				"system:certificates.k8s.io:certificatesigningrequests:nodeclient, and kube-controller-manager must be signing")
	}
	registeredIn, err := api.nodeBootID(ctx, cert, a.identity.Node)
	if err != nil {
		return err
	}
	// A Node of this name may be left from the machine that this one replaces.
	if registeredIn != bootID(a.Host) {
		return fault.Retryable(fault.NotRegistered, "the Node %s is still that of another machine or boot", a.identity.Node).
			WithHint("give each machine a name of its own, and " + kubeletLogHint)
	}
	return nil
}

func (a *agent) checkHealth(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.healthURL, nil)
	if err != nil {
		return fmt.Errorf("kubelet's health check: %w", err)
	}
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode == http.StatusOK {
			return nil
		}
		err = errors.New(resp.Status)
	}
	return fault.Retryable(fault.Kubelet, "kubelet is not healthy: %w", err).WithHint(kubeletLogHint)
}
