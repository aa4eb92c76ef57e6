package agent

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/kubeadm"
	"github.com/nodebake/nodebake/manifests"
)

// controlPlaneRepository is where the cached API server of the chosen version came from, or "" if there is none.
// The recipe's own images may have another of that name, which counts only if it is the only one.
func (a *agent) controlPlaneRepository() (found string) {
	for _, image := range a.manifest.Images {
		repository, ok := strings.CutSuffix(image.Ref, "/kube-apiserver:v"+a.identity.Kubernetes)
		if ok && (found == "" || slices.Contains(image.NeededBy, manifests.NeededByControlPlane+a.identity.Kubernetes)) {
			found = repository
		}
	}
	return found
}

func (a *agent) checkControlPlaneBaked() error {
	if a.controlPlaneRepository() != "" {
		return nil
	}
	return fault.New(fault.VersionNotBaked, "the role is %s, but this image has no control plane of Kubernetes %s", a.config.Role, a.identity.Kubernetes).
		WithHint("build it with kubernetes.controlPlane: true")
}

// checkNoCluster keeps a machine that replaces the first member from starting a second cluster.
func (a *agent) checkNoCluster(ctx context.Context) error {
	cluster := a.cluster.kubeadm.Cluster
	if err := a.checkNoEtcdData(cluster); err != nil {
		return err
	}
	if cluster.Endpoint == "" || !a.acting() || a.Host.Exists(kubeadmDone) {
		return nil
	}
	// kubeadm lets the port be left out.
	endpoint := cluster.Endpoint
	if _, _, err := net.SplitHostPort(endpoint); err != nil {
		endpoint = net.JoinHostPort(endpoint, a.cluster.kubeadm.LocalServer[strings.LastIndex(a.cluster.kubeadm.LocalServer, ":")+1:])
	}
	// A load balancer may still send some connections to the machine that is gone.
	for range 3 {
		cert, err := a.probeEndpoint(ctx, endpoint)
		if err != nil {
			return err
		}
		if cert != nil && !a.isOwnCluster(cert) {
			return fault.New(fault.ClusterExists, "an API server answers at %s already, so this machine does not start a second cluster", endpoint).
				WithHint("to add it to that cluster, give it a config from \"nodebake node-config --role control-plane-join\"")
		}
		if err := sleep(ctx, 3*a.pace.poll); err != nil {
			return err
		}
	}
	return nil
}

// probeEndpoint returns the certificates of the API server at endpoint, or none if there is none.
// A load balancer with no backend hangs up, stays silent or answers in its own words.
func (a *agent) probeEndpoint(ctx context.Context, endpoint string) ([]*x509.Certificate, error) {
	api := a.newAPIServer("https://"+endpoint, nil)
	defer api.close()
	resp, err := api.request(ctx, "/version", "")
	if errors.As(err, new(*net.DNSError)) {
		return nil, fault.Retryable(fault.ServerName, "the name in controlPlane.endpoint does not resolve, so there is no telling whether a cluster is there: %w", err).
			WithHint("give it an address before the first member boots, and check this machine's DNS servers with \"resolvectl\"")
	}
	if errors.Is(err, syscall.ENETUNREACH) {
		return nil, fault.Retryable(fault.ServerUnreachable, "there is no route to controlPlane.endpoint, so there is no telling whether a cluster is there: %w", err).
			WithHint("see \"ip route\"")
	}
	if err != nil {
		return nil, ctx.Err()
	}
	var answer struct {
		GitVersion string `json:"gitVersion"`
		Kind       string `json:"kind"`
	}
	_ = json.Unmarshal(resp.body, &answer) // a load balancer's page is not JSON
	if answer.GitVersion == "" && answer.Kind != "Status" && !slices.Contains(resp.chain[0].DNSNames, "kubernetes.default") {
		return nil, nil
	}
	return resp.chain, nil
}

// isOwnCluster recognises the API server that an interrupted run on this machine started.
// The CA alone does not: a config that brings its own gives it to a replacement too.
func (a *agent) isOwnCluster(chain []*x509.Certificate) bool {
	roots, intermediates := x509.NewCertPool(), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(a.Host.Text(caFile)))
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, CurrentTime: chain[0].NotBefore})
	return err == nil && a.Host.Exists(kubeadmBegun)
}

func (a *agent) checkNoEtcdData(cluster kubeadm.Cluster) error {
	dir := cluster.EtcdDir()
	if a.config.ControlPlane.EtcdDisk != "" && dir != "" && !strings.HasPrefix(dir+"/", "/var/lib/etcd/") {
		return fault.New(fault.BadConfig, "controlPlane.etcdDisk is mounted on /var/lib/etcd, but this cluster keeps etcd's data in %s", dir).
			WithHint("leave etcd.local.dataDir or controlPlane.etcdDisk out")
	}
	if dir == "" || !a.Host.Exists(dir+"/member") || a.Host.Exists(kubeadmBegun) {
		return nil
	}
	return fault.New(fault.ClusterExists, "%s holds the etcd data of another machine, which the agent neither uses nor overwrites", dir).
		WithHint("if the cluster lives, remove the old member from etcd, move " + dir + "/member away and join with role control-plane-join; if not, restore from this data by hand")
}

// checkMayJoin learns how the control plane is set up, and refuses before the node has joined anything.
func (a *agent) checkMayJoin(ctx context.Context) error {
	text, err := a.readSetting(ctx, "kubeadm-config", "ClusterConfiguration")
	if err != nil {
		return err
	}
	cluster, err := kubeadm.ParseCluster(text)
	if err != nil {
		return fault.Retryable(fault.ControlPlane, "this node cannot read a ClusterConfiguration from kube-system/kubeadm-config: %w", err).
			WithHint("only a cluster that kubeadm made takes new members, with a token in the group system:bootstrappers:kubeadm:default-node-token")
	}
	if cluster.Endpoint == "" {
		return fault.New(fault.ControlPlane, "the cluster has no controlPlaneEndpoint, so its control plane can have only one member").
			WithHint("start a cluster with controlPlane.endpoint")
	}
	a.cluster.kubeadm.Cluster = cluster
	if cluster.KubernetesVersion != "v"+a.identity.Kubernetes || cluster.ImageRepository != a.controlPlaneRepository() {
		a.Log.Warn("the cluster's control plane images are not the cached ones, so they are pulled",
			"cluster", cluster.ImageRepository+" "+cluster.KubernetesVersion, "cached", a.controlPlaneRepository()+" v"+a.identity.Kubernetes)
	}
	return a.checkNoEtcdData(cluster)
}
