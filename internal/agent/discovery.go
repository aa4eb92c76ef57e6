package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/clusterinfo"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/kubeadm"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// clusterState is what the agent has learnt of its cluster.
type clusterState struct {
	// ca is in PEM. It and token are empty in a dry run that would have to fetch them.
	ca    []byte
	token string
	// kubelet is the cluster's KubeletConfiguration, if it has one.
	kubelet object
	// kubeadm is set on a member of the control plane.
	kubeadm *kubeadm.Config
	// prepared says that this run has written the first member's static pods and started kubelet.
	prepared bool
}

// discoverCluster gets the token, the CA and the cluster's settings, before anything is written with them.
func (a *agent) discoverCluster(ctx context.Context) error {
	if a.standalone() {
		return nil
	}
	if a.controlPlane() {
		if err := a.checkControlPlaneBaked(); err != nil {
			return err
		}
		if err := a.withdrawRoutes(ctx); err != nil {
			return err
		}
	}
	// A node that an interrupted run has joined no longer depends on its token, unless it has yet to give it to the cluster.
	if err := a.readToken(ctx); err != nil && (!a.Host.Exists(kubeletCert) || a.firstMember() && !a.Host.Exists(kubeadmDone)) {
		return err
	}
	if a.controlPlane() {
		if err := a.configureKubeadm(); err != nil {
			return err
		}
	}
	if a.firstMember() {
		a.cluster.kubelet = a.cluster.kubeadm.Kubelet
		return a.checkNoCluster(ctx)
	}
	if err := a.findCA(ctx); err != nil {
		return err
	}
	if !a.acting() {
		if a.Host.DryRun() {
			fmt.Fprintf(a.Host.Plan, "  read the cluster's kubelet settings from %s\n", a.config.Cluster.Server)
		} else {
			a.Log.Warn("the cluster's kubelet settings are not read for a folder; set kubelet.config.clusterDNS if it is not 10.96.0.10")
		}
		return nil
	}
	if err := a.readClusterKubelet(ctx); err != nil || !a.controlPlane() {
		return err
	}
	return a.checkMayJoin(ctx)
}

// acting is false for a folder and a dry run.
func (a *agent) acting() bool { return a.Host.Running() && !a.Host.DryRun() }

func (a *agent) findCA(ctx context.Context) (err error) {
	cluster := a.config.Cluster
	if cluster.CAHash == "" {
		if a.cluster.ca, err = cluster.CAPEM(); err != nil {
			return fault.New(fault.BadConfig, "cluster.ca: %w", err)
		}
		return nil
	}
	if a.Host.DryRun() {
		fmt.Fprintf(a.Host.Plan, "  fetch the CA with the hash %s from %s\n", cluster.CAHash, cluster.Server)
		return nil
	}
	// cluster-info loses its signature when the token expires.
	kept, _ := a.Host.ReadFile(caFile)
	if pinned, _ := clusterinfo.Pinned(kept, cluster.CAHash); pinned != nil {
		a.cluster.ca = kept
		return nil
	}

	info, err := a.fetchClusterInfo(ctx, nil)
	if err != nil {
		return err
	}
	pinned, hashes := clusterinfo.Pinned(info.CA, cluster.CAHash)
	if pinned == nil {
		return fault.New(fault.WrongCA, "cluster.caHash is not that of the CA at %s, which has %.300s", cluster.Server, strings.Join(hashes, ", ")).
			WithHint("check cluster.server, and take the hash from \"kubeadm token create --print-join-command\" in that cluster")
	}
	// Anyone can repeat a public certificate. Now the server must prove that it has been issued one by it.
	if info, err = a.fetchClusterInfo(ctx, pinned); err != nil {
		return err
	}
	if err := info.CheckSignature(a.cluster.token); err != nil {
		// Retryable, since a new token's signature takes a moment.
		return fault.Retryable(fault.TokenRefused, "%s does not know the bootstrap token%s: %w", cluster.Server, tokenID(a.cluster.token), err).WithHint(tokenHint)
	}
	a.cluster.ca = info.CA
	return nil
}

// fetchClusterInfo sends no credentials. Without a CA, it takes any server's word.
func (a *agent) fetchClusterInfo(ctx context.Context, ca []byte) (*clusterinfo.Info, error) {
	api := a.newAPIServer(a.config.Cluster.Server, ca)
	defer api.close()
	code, body, err := api.get(ctx, clusterinfo.Path, "")
	if err != nil {
		return nil, err
	}
	var info *clusterinfo.Info
	if err = fmt.Errorf("it answers %d %s", code, http.StatusText(code)); code == http.StatusOK {
		info, err = clusterinfo.Parse(body)
	}
	if err != nil {
		// Retryable, since the first member publishes it last.
		return nil, fault.Retryable(fault.WrongCA, "read kube-public/cluster-info from %s: %w", api.server, err).
			WithHint("cluster.caHash needs a cluster that publishes its CA to anonymous users, as kubeadm's do; otherwise give cluster.ca")
	}
	return info, nil
}

// readSetting returns one key of a ConfigMap in kube-system, or "" if this node may not read it.
func (a *agent) readSetting(ctx context.Context, name, key string) (string, error) {
	if !a.controlPlane() {
		return a.fetchSetting(ctx, name, key)
	}
	// Once this member votes in etcd, the cluster may not answer until its kubelet
	// runs again. So a run that goes on after a power cut works from a copy.
	kept := paths.StateDir + "/cluster-" + name
	if text, err := a.Host.ReadFile(kept); err == nil && a.Host.Exists(kubeadmBegun) {
		return string(text), nil
	}
	text, err := a.fetchSetting(ctx, name, key)
	if err != nil {
		return "", err
	}
	return text, a.Host.WriteFile(kept, []byte(text), 0o600)
}

// fetchSetting falls back on kubelet's certificate, which outlasts the token.
func (a *agent) fetchSetting(ctx context.Context, name, key string) (string, error) {
	api := a.newAPIServer(a.config.Cluster.Server, a.cluster.ca)
	defer api.close()
	value, err := api.configMap(ctx, name, key, a.cluster.token)
	if cert, _ := a.Host.ReadFile(kubeletCert); value == "" && cert != nil && api.present(cert) == nil {
		if value, certErr := api.configMap(ctx, name, key, ""); certErr == nil || err == nil {
			return value, certErr
		}
	}
	return value, err
}

func (a *agent) readClusterKubelet(ctx context.Context) error {
	text, err := a.readSetting(ctx, "kubelet-config", "kubelet")
	if err != nil {
		return err
	}
	if text == "" {
		a.Log.Info("the cluster has no kube-system/kubelet-config that this node may read, so the baked settings hold")
		return nil
	}
	documents, err := yamldoc.Objects([]byte(text))
	if err == nil && (len(documents) != 1 || documents[0]["kind"] != "KubeletConfiguration") {
		err = errors.New("it is not one KubeletConfiguration")
	}
	if err != nil {
		return fault.Retryable(fault.Kubelet, "the cluster's kube-system/kubelet-config is unusable: %w", err).
			WithHint("mend it with \"kubectl edit configmap --namespace kube-system kubelet-config\"")
	}
	a.cluster.kubelet = documents[0]
	return nil
}

func (a *agent) controlPlane() bool {
	return a.firstMember() || a.config.Role == manifests.RoleControlPlaneJoin
}

func (a *agent) firstMember() bool { return a.config.Role == manifests.RoleControlPlaneInit }
