package network

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/containerd"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/proxy"
	"github.com/nodebake/nodebake/internal/agent/systemd"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// proxyHeader marks a paths.ProxyEnv as the agent's. Any other came from the recipe or the user data.
const proxyHeader = "# nodebake-agent writes this file on every boot.\n"

// ProxySettings returns the config's proxy. It is bypassed for the metadata services,
// the cluster's own names and subnets, and the node's names and addresses.
func ProxySettings(c *manifests.NodeConfig, metadataHosts, nodeNames []string, nodeIPs []netip.Addr) proxy.Settings {
	if c.Proxy.HTTP == "" && c.Proxy.HTTPS == "" {
		return proxy.Settings{}
	}
	var kubelet struct {
		ClusterDomain string `json:"clusterDomain"`
	}
	_ = json.Unmarshal(c.Kubelet.Config, &kubelet) // it may be empty
	direct := slices.Concat(
		[]string{"localhost", "127.0.0.1", "::1"},
		metadataHosts,
		[]string{".svc", "." + cmp.Or(kubelet.ClusterDomain, "cluster.local")},
		[]string{c.Network.Bridge, c.ControlPlane.PodSubnet, c.ControlPlane.ServiceSubnet},
		nodeNames,
	)
	for _, ip := range nodeIPs {
		direct = append(direct, ip.String())
	}
	// A worker may have no other way to its cluster than the proxy. A member of the control plane is part of it.
	if c.Role == manifests.RoleControlPlaneInit || c.Role == manifests.RoleControlPlaneJoin {
		direct = append(direct,
			cmp.Or(c.ControlPlane.ServiceSubnet, "10.96.0.0/12"), hostOf("https://"+c.ControlPlane.Endpoint), hostOf(c.Cluster.Server))
	}
	settings := proxy.Settings{HTTP: c.Proxy.HTTP, HTTPS: c.Proxy.HTTPS}
	// A dual-stack subnet is two entries with a comma between them.
	for entry := range strings.SplitSeq(strings.Join(append(direct, c.Proxy.NoProxy...), ","), ",") {
		if entry != "" && !slices.Contains(settings.Direct, entry) {
			settings.Direct = append(settings.Direct, entry)
		}
	}
	return settings
}

// ConfigureProxy gives containerd and kubelet the settings, or removes those of an earlier config.
func ConfigureProxy(ctx context.Context, h *host.Host, settings proxy.Settings) error {
	env := settings.Env()
	if len(env) == 0 {
		if !strings.HasPrefix(h.Text(paths.ProxyEnv), proxyHeader) {
			return nil
		}
		return containerd.RemoveFile(ctx, h, paths.ProxyEnv)
	}
	text := proxyHeader
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		text += name + "=" + systemd.QuoteValue(value) + "\n"
	}
	if err := systemd.ValidateEnvFile(paths.ProxyEnv, text); err != nil {
		return err
	}
	return containerd.WriteFile(ctx, h, paths.ProxyEnv, []byte(text), 0o600)
}
