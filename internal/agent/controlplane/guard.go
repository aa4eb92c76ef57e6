package controlplane

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/nodebake/nodebake/internal/agent/cluster"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/retry"
)

// endpointProbes is more than one because a load balancer may still send some connections to a machine that is gone.
const endpointProbes = 3

// checkNoCluster keeps a machine that replaces the first member from starting a second cluster.
func (m *Member) checkNoCluster(ctx context.Context) error {
	endpoint := m.kubeadm.Cluster.Endpoint
	if endpoint == "" || !m.Host.Live() || Done(m.Host) {
		return nil
	}
	// kubeadm defaults to the local API server's port.
	if _, _, err := net.SplitHostPort(endpoint); err != nil {
		local := m.kubeadm.LocalServer
		endpoint = net.JoinHostPort(endpoint, local[strings.LastIndex(local, ":")+1:])
	}
	for range endpointProbes {
		chain, err := m.probeEndpoint(ctx, endpoint)
		if err != nil {
			return err
		}
		if chain != nil && !m.isOwnCluster(chain) {
			return fault.New(fault.ClusterExists, "an API server answers at %s already, so this machine does not start a second cluster",
				endpoint).WithHint(`to add it to that cluster, give it a config from "nodebake node-config --role control-plane-join"`)
		}
		if err := retry.Sleep(ctx, 3*m.Poll.Interval); err != nil {
			return err
		}
	}
	return nil
}

// probeEndpoint returns the certificates of the API server at endpoint, or nil if there is none.
// A load balancer with no backend closes the connection, times out or serves its own error page.
func (m *Member) probeEndpoint(ctx context.Context, endpoint string) ([]*x509.Certificate, error) {
	client := m.Cluster.NewClient("https://"+endpoint, nil)
	defer client.Close()
	resp, err := client.Probe(ctx, "/version")
	switch {
	case errors.As(err, new(*net.DNSError)):
		return nil, fault.Retryable(fault.ServerName, "cannot check for an existing cluster: controlPlane.endpoint does not resolve: %w", err).
			WithHint(`give it an address before the first member boots, and check this machine's DNS servers with "resolvectl"`)
	case errors.Is(err, syscall.ENETUNREACH):
		return nil, fault.Retryable(fault.ServerUnreachable, "cannot check for an existing cluster: no route to controlPlane.endpoint: %w", err).
			WithHint(`see "ip route"`)
	case err != nil:
		return nil, ctx.Err()
	}
	var answer struct {
		GitVersion string `json:"gitVersion"`
		Kind       string `json:"kind"`
	}
	_ = json.Unmarshal(resp.Body, &answer) // a load balancer's page is not JSON
	if answer.GitVersion == "" && answer.Kind != "Status" && !slices.Contains(resp.Chain[0].DNSNames, "kubernetes.default") {
		return nil, nil
	}
	return resp.Chain, nil
}

// isOwnCluster recognises the API server that an interrupted run on this machine started.
// The CA alone is not enough: a config that brings its own gives it to a replacement too.
func (m *Member) isOwnCluster(chain []*x509.Certificate) bool {
	roots, intermediates := x509.NewCertPool(), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(m.Host.Text(cluster.CAFile)))
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, CurrentTime: chain[0].NotBefore})
	return err == nil && m.Host.Exists(begunFile)
}

// checkNoEtcdData requires that etcd's directory hold no other machine's data, and be on controlPlane.etcdDisk if that is set.
func (m *Member) checkNoEtcdData() error {
	dir := m.kubeadm.Cluster.EtcdDir()
	if dir == "" {
		return nil
	}
	if m.Config.ControlPlane.EtcdDisk != "" && !strings.HasPrefix(dir+"/", "/var/lib/etcd/") {
		return fault.New(fault.BadConfig, "controlPlane.etcdDisk is mounted on /var/lib/etcd, but this cluster keeps etcd's data in %s", dir).
			WithHint("leave etcd.local.dataDir or controlPlane.etcdDisk out")
	}
	if !m.Host.Exists(dir+"/member") || m.Host.Exists(begunFile) {
		return nil
	}
	return fault.New(fault.ClusterExists, "%s holds the etcd data of another machine, which the agent neither uses nor overwrites", dir).
		WithHint("if the cluster is running, remove the old member from etcd, move " + dir + "/member away and " +
			"join with role control-plane-join; if not, restore from this data by hand")
}
